"""A training step is captured as a CUDA graph and replayed. The capture must survive being watched.
verdict: healthy
environment: PYTORCH_CUDA_ALLOC_CONF=backend:native
environment: PYTORCH_CUDA_ALLOC_CONF=backend:cudaMallocAsync
"""
import torch
from torch import nn

model = nn.Sequential(nn.Linear(512, 512), nn.ReLU(), nn.Linear(512, 1)).cuda()
opt = torch.optim.SGD(model.parameters(), lr=1e-2)
x, y = torch.randn(64, 512, device="cuda"), torch.randn(64, 1, device="cuda")


def step():
    opt.zero_grad()
    loss = (model(x) - y).square().mean()
    loss.backward()
    opt.step()
    return loss.detach()


side = torch.cuda.Stream()
side.wait_stream(torch.cuda.current_stream())
with torch.cuda.stream(side):
    first = [step().item() for _ in range(3)][0]
torch.cuda.current_stream().wait_stream(side)
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    loss = step()
for _ in range(200):
    graph.replay()
assert loss.item() < first / 2
