"""Catches an exception from inside backward(), then runs a good pass on the device named in the argument."""

import sys

import autograd_thread
import torch


class Refuse(torch.autograd.Function):
    @staticmethod
    def forward(context, tensor):
        return tensor.clone()

    @staticmethod
    def backward(context, gradient):
        raise ValueError("refused")


weights = torch.ones(512, 512, device=sys.argv[1], requires_grad=True)
try:
    Refuse.apply(weights).sum().backward()
except ValueError as error:
    print("caught", error)
(weights * 2).sum().backward()  # GOOD
if not weights.is_cuda:
    print("gradient", weights.grad.mean().item())
autograd_thread.let_finish()
