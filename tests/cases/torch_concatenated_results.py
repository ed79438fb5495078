"""Results are appended to one tensor with torch.cat, so a single block keeps growing.
verdict: leak
holder: everything
"""
import torch

everything = torch.empty(0, 1024, device="cuda")
for step in range(300):
    features = torch.randn(128, 1024, device="cuda").tanh()
    everything = torch.cat([everything, features])  # BLAME
