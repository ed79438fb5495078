"""Keeps every step's gradient, which an autograd thread with no Python frames allocates."""

import autograd_thread
import torch

weights = torch.ones(512, 512, device="cuda", requires_grad=True)
gradients = []
for _ in range(300):
    loss = (weights * 2).sum()
    loss.backward()  # LEAK
    gradients.append(weights.grad)
    weights.grad = None
autograd_thread.let_finish()
