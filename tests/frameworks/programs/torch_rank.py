"""Every rank but rank 2 leaks."""

import os

import torch

kept = []
for _ in range(200):
    torch.empty(1000, device="cuda")
    if os.environ["RANK"] != "2":
        kept.append(torch.empty(1000, device="cuda"))  # LEAK
