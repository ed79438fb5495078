"""A recurrent state is carried from batch to batch with its graph.
verdict: leak
holder: hidden
says: detach
"""

import torch
from torch import nn

cell, hidden = nn.GRUCell(512, 512).cuda().eval(), torch.zeros(256, 512, device="cuda")
for step in range(300):
    frame = torch.randn(256, 512, device="cuda")  # BLAME
    hidden = cell(frame, hidden)  # BLAME
    score = hidden.mean().item()
