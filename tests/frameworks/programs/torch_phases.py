"""Needs most at a moment that the first steps do not show. The arguments are which, and the batch."""

import sys
import time

import torch
from torch import nn

way, batch = sys.argv[1], int(sys.argv[2])
model = nn.Sequential(nn.Linear(256, 4096), nn.ReLU(), nn.Linear(4096, 256)).cuda()
if way == "sequence-first":
    model = nn.TransformerEncoderLayer(256, 4, 1024, dropout=0.0).cuda()
optimizer = torch.optim.SGD(model.parameters(), 0.1)


def loss(*shape):
    return model(torch.zeros(*shape, 256, device="cuda")).mean()


for step in range(12):
    if way == "sequence-first":
        loss(100, batch).backward()
    elif way == "frames":
        loss(batch * 12).backward()
    else:
        loss(batch * (20 if "late" in way and step == 9 else 1)).backward()
    optimizer.step()
    optimizer.zero_grad()
    time.sleep(2.2 if way == "slow-and-late" else 0)
if way == "evaluation":
    with torch.no_grad():
        loss(batch * 20)  # EVALUATION
    # The next input is made before the next call begins, and is saved for the backward pass.
    loss(batch).backward()
