"""Imports PyTorch inside a function. Without NumPy, C++ keeps the ImportError, and so that function's variables."""

import sys

if sys.argv[1] == "early":
    __import__("torch")


def prepare():
    import torch

    scratch = torch.empty(600 << 20, dtype=torch.uint8, device="cuda")
    return torch, len(scratch)


torch, size = prepare()
work = torch.empty(size, dtype=torch.uint8, device="cuda")
