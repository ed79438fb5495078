"""A debugging switch comes on for the last 1% of a long run.
verdict: leak
holder: dumps
"""
import torch

state, dumps = torch.zeros(256, 256, device="cuda"), []
for step in range(40_000):
    noise = torch.randn(256, 256, device="cuda")
    state = state * 0.9 + noise
    if step >= 39_600:
        dumps.append(state.clone())  # BLAME
