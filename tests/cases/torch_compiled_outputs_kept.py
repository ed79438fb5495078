"""The outputs of a compiled model are kept. They are allocated in generated code, which is not the place to blame.
verdict: leak
holder: kept
"""
import json
import torch
from torch import nn

model = nn.Sequential(nn.Linear(512, 2048), nn.GELU(), nn.Linear(2048, 2048)).cuda()
compiled = torch.compile(model)
kept = []
with torch.no_grad():
    for step in range(100):
        x = torch.randn(256, 512, device="cuda")
        kept.append(compiled(x))  # BLAME
    assert torch.allclose(kept[-1], model(x), atol=1e-3)
print("TRUTH", json.dumps({"live_bytes": torch.cuda.memory_allocated()}))
