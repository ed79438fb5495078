"""Prints the bits of each loss of a deterministic training run."""

import os

os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
import torch  # noqa: E402
from torch import nn  # noqa: E402

torch.manual_seed(0)
torch.use_deterministic_algorithms(True)
layers = [nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.Dropout(), nn.Flatten(), nn.Linear(16 * 30 * 30, 10)]
model = nn.Sequential(*layers).cuda()
optimizer = torch.optim.Adam(model.parameters())
for _ in range(200):
    loss = (model(torch.randn(32, 3, 32, 32, device="cuda")) - torch.rand(32, 10, device="cuda")).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(loss.item().hex())
