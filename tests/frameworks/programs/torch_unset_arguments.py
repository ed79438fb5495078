"""Keeps tensors that nothing reads again. Each is filled by a kernel that is also given whatever lay on the stack."""

import ctypes
import sys

import torch

kernels, kept = ctypes.CDLL(sys.argv[1]), []


def filled():
    tensor = torch.empty(512 << 10, dtype=torch.uint8, device="cuda")  # LEAK
    kernels.fill(ctypes.c_uint64(tensor.data_ptr()))
    return tensor


weights = torch.empty(1, device="cuda")
kernels.load()
for _ in range(800):
    kept.append([filled() for _ in range(4)][-1])
