"""A suite in which one early test leaks, or in which every test leaks a little.
verdict: leak
holder: CACHE
environment: LEAKS=third
environment: LEAKS=each
fixed: LEAKS=none
"""

import os
import torch

CACHE, LEAKS = [], os.environ["LEAKS"]


def step():
    layer = torch.nn.Sequential(torch.nn.Linear(16, 16, bias=False), torch.nn.LayerNorm(16), torch.nn.GELU()).cuda()
    opt = torch.optim.Adam(layer.parameters())
    layer(torch.zeros(4, 2, 16, device="cuda")).sum().backward()
    opt.step()


def predict(requests):
    for request in range(requests):
        CACHE.append(torch.zeros(1 << 20, device="cuda") + 1)  # BLAME


for n in range(200 if LEAKS == "each" else 20):
    body = "predict(1)" if LEAKS == "each" else "predict(100)" if (LEAKS, n) == ("third", 3) else "step()"
    exec(f"def test_{n}(): {body}\ntest_{n}()")
