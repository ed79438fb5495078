"""Kinds of loop that a batch must be found in, under a cap of 800 MiB. BATCH gives its size."""

import os
import sys

import torch
from torch import nn
from torch.nn.functional import cross_entropy, mse_loss

BATCH = int(os.environ["BATCH"])


def network(inputs, outputs):
    layers = [nn.Linear(inputs, 1024), nn.ReLU(), nn.Linear(1024, 1024), nn.GELU(), nn.Linear(1024, outputs)]
    return nn.Sequential(*layers).cuda()


def numbers(*shape):
    return torch.randn(shape, device="cuda")


def step(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def evaluates_first():
    model = network(64, 64)
    optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
    loader = torch.utils.data.DataLoader(torch.randn(6 * BATCH + 3, 200, 64), BATCH, num_workers=2)
    with torch.no_grad():
        for rows in loader:
            model(rows.cuda())
    for rows in map(torch.Tensor.cuda, loader):
        step(optimizer, mse_loss(model(rows), rows))


def adversarial():
    maker, critic = network(64, 256), network(256, 1)
    for_maker, for_critic = (torch.optim.Adam(model.parameters()) for model in (maker, critic))
    for _ in range(6):
        for _ in range(5):
            step(for_critic, critic(numbers(BATCH, 200, 256)).mean())
        step(for_maker, critic(maker(numbers(BATCH, 200, 64))).mean())


def contrastive():
    images, texts = network(512, 128), network(256, 128)
    optimizer = torch.optim.Adam([*images.parameters(), *texts.parameters()])
    for _ in range(6):
        scores, pairs = images(numbers(BATCH, 512)) @ texts(numbers(BATCH, 256)).T, torch.arange(BATCH, device="cuda")
        step(optimizer, cross_entropy(scores, pairs) + cross_entropy(scores.T, pairs))


def without_modules():
    weights = [numbers(1024, 1024).requires_grad_() for _ in range(4)]
    for _ in range(12):
        states = numbers(BATCH, 200, 1024)
        for weight in weights:
            states = (states @ weight).tanh()
        states.sum().backward()


def generates():
    """Each longer cache is too large for the blocks that the pool has kept."""
    model = network(1024, 1024).requires_grad_(False)
    cache = model(numbers(BATCH, 1, 1024))
    for _ in range(150):
        cache = torch.cat([cache, model(numbers(BATCH, 1, 1024))], 1)


torch.cuda.set_per_process_memory_fraction((800 << 20) / torch.cuda.mem_get_info()[1])
globals()[sys.argv[1]]()
