"""Leaks that come in bursts, by cat or as whole models.
verdict: leak
environment: SHAPE=in_validation
environment: SHAPE=cat_of_four_metrics
environment: SHAPE=a_model_per_request
"""

import os
import torch


def net():
    return torch.nn.Sequential(torch.nn.Linear(256, 256), torch.nn.ReLU(), torch.nn.Linear(256, 256)).cuda()


def batch():
    return torch.zeros(256, 256, device="cuda")


def train():
    loss = model(batch()).square().mean()
    loss.backward()
    opt.step()
    opt.zero_grad()
    return loss


def in_validation():
    kept = []
    for epoch in range(4):
        for _ in range(200):
            train()
        if epoch == 3:
            os._exit(0)
        for _ in range(50):
            kept.append(model(batch()))


def cat_of_four_metrics():
    seen = {name: torch.empty(0, 256, device="cuda") for name in "abcd"}
    for _ in range(300):
        train()
        for name in seen:
            seen[name] = torch.cat([seen[name], batch()])
    os._exit(0)


def a_model_per_request():
    kept = []
    for request in range(100):
        kept.append(net())
    os._exit(0)


model = net()
opt = torch.optim.SGD(model.parameters(), 0.1)
globals()[os.environ["SHAPE"]]()
