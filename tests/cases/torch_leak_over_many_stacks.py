"""One line leaks, but is reached by 512 different stacks, none of which leaks twice.
verdict: leak
holder: visited
"""
import torch

visited = []


def descend(path, depth):
    if depth == 0:
        visited.append(torch.ones(128, 128, device="cuda"))  # BLAME
    elif path & 1:
        descend(path >> 1, depth - 1)
    else:
        descend(path // 2, depth - 1)


for path in range(512):
    value = torch.randn(512, 512, device="cuda").sum().item()
    descend(path, 9)
