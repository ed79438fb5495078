r"""Validation runs without no_grad and sums the loss as a tensor.
verdict: oom-leak
holder: total
says: item\(\)|no_grad
never: Cut the batch
"""

import torch
from torch import nn

torch.cuda.set_per_process_memory_fraction(1 * 2**30 / torch.cuda.mem_get_info()[1])
model = nn.Sequential(nn.Linear(1024, 4096), nn.ReLU(), nn.Linear(4096, 10)).cuda()
opt = torch.optim.SGD(model.parameters(), 0.01)


def loss_of_a_batch():
    return model(torch.randn(1024, 1024, device="cuda")).square().mean()  # BLAME


def validate():
    total = 0
    for batch in range(200):
        total += loss_of_a_batch()  # BLAME
    return total / 200


for epoch in range(3):
    for step in range(100):
        loss_of_a_batch().backward()
        opt.step()
        opt.zero_grad()
    validate()
