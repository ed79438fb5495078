"""A list of losses keeps each batch through its graph. A frame of PyTorch's had each batch for a moment too.
verdict: leak
holder: history
never: -> input
"""

import torch

model, history = torch.nn.Sequential(torch.nn.Linear(256, 256), torch.nn.ReLU(), torch.nn.Linear(256, 256)).cuda(), []


def batch():
    return torch.zeros(256, 256, device="cuda")  # BLAME


for step in range(300):
    history.append(model(batch()).mean())  # BLAME
