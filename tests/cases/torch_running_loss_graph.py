"""The losses are summed as tensors, so one scalar keeps the graph of every step.
verdict: leak
holder: total
"""
import torch
from torch import nn

model = nn.Sequential(nn.Linear(512, 4096), nn.Tanh(), nn.Linear(4096, 8)).cuda()


def evaluate():
    total = 0
    for step in range(120):
        batch = torch.randn(256, 512, device="cuda")
        logits = model(batch)  # BLAME
        total = total + logits.logsumexp(1).mean()
    return total.item()


evaluate()
