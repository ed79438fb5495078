"""Piles that are wanted: results that are read, and containers with a bound.
verdict: healthy
environment: SHAPE=predict_then_cat
environment: SHAPE=one_epoch_of_losses
environment: SHAPE=two_epochs_of_losses
environment: SHAPE=deque_still_filling
environment: SHAPE=deque_that_fills_slowly
"""

import collections
import os
import time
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


def predict_then_cat():
    with torch.no_grad():
        return torch.cat([model(batch()) for _ in range(200)]).cpu()


def one_epoch_of_losses():
    torch.stack([train().detach() for _ in range(200)]).mean()


def two_epochs_of_losses():
    for epoch in range(2):
        losses = [train().detach() for _ in range(200)]
        torch.stack(losses).mean()


def deque_still_filling():
    recent = collections.deque(maxlen=1000)
    for _ in range(300):
        recent.append(train().detach())


def deque_that_fills_slowly():
    recent = collections.deque(maxlen=1000)
    with torch.no_grad():
        for step in range(5000):
            recent.append(model(batch()))
            time.sleep(0.01 if step < 1000 else 0)
    os._exit(0)


model = net()
opt = torch.optim.SGD(model.parameters(), 0.1)
globals()[os.environ["SHAPE"]]()
