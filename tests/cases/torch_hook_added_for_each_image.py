r"""Each explanation registers a new hook that keeps its activation, and never removes it.
verdict: leak
says: remove\(\)
"""

import torch
from torch import nn

model = nn.Sequential(nn.Conv2d(3, 64, 3), nn.ReLU(), nn.Conv2d(64, 8, 3)).cuda().eval()


@torch.no_grad()
def explain(image):
    seen = {}
    model[1].register_forward_hook(lambda module, inputs, output: seen.setdefault("map", output.clone()) * 1)  # BLAME
    model(image)  # BLAME
    return seen["map"].mean().item()


for request in range(60):
    explain(torch.randn(1, 3, 128, 128, device="cuda"))
