"""A hand-written decoder with one layer regrows its keys and values at every token, and keeps them at exit.
verdict: healthy
"""
import torch

to_key, to_value = torch.randn(2, 512, 512, device="cuda") / 32
token = torch.randn(64, 1, 512, device="cuda")
keys, values = token @ to_key, token @ to_value
for position in range(400):
    scores = (token @ keys.transpose(1, 2)).softmax(-1)
    token = scores @ values
    keys = torch.cat([keys, token @ to_key], 1)
    values = torch.cat([values, token @ to_value], 1)
