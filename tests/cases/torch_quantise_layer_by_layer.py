"""Rounds each weight to 8 bits, layer by layer, and keeps the result to save it.
verdict: healthy
"""

import io
import torch
from torch import nn

model = nn.Sequential(*[nn.Linear(2048, 2048) for _ in range(40)]).cuda()
packed = {}
with torch.no_grad():
    for name, layer in model.named_children():
        scale = layer.weight.abs().amax(1, keepdim=True) / 127
        packed[name] = ((layer.weight / scale).round().to(torch.int8), scale)
torch.save(packed, io.BytesIO())
