"""Training fits from scratch, but not after resuming: the checkpoint was loaded onto the card and its variable is still alive.
verdict: oom-retained
says: del checkpoint|map_location
never: [Cc]ut the batch
fixed: --fixed
holder: checkpoint
"""

import json
import sys
import tempfile
import torch
from torch import nn

torch.cuda.set_per_process_memory_fraction(1850 * 2**20 / torch.cuda.get_device_properties(0).total_memory)


def build():
    return nn.Sequential(*[m for _ in range(32) for m in (nn.Linear(2048, 2048, device="cuda"), nn.ReLU())])


with tempfile.NamedTemporaryFile() as file:
    torch.save({"step": 100, "model": build().state_dict()}, file.name)  # stands for the earlier job
    model = build()
    checkpoint = torch.load(file.name, map_location="cuda")  # BLAME
model.load_state_dict(checkpoint["model"])
first = checkpoint["step"]
if "--fixed" in sys.argv:
    del checkpoint
opt = torch.optim.SGD(model.parameters(), lr=1e-3)
truth = {"before_training": torch.cuda.memory_allocated(), "steps": 0}
try:
    for step in range(first, first + 20):
        opt.zero_grad()
        model(torch.randn(4096, 2048, device="cuda")).square().mean().backward()
        opt.step()
        truth["steps"] += 1
finally:
    print("TRUTH", json.dumps({**truth, "peak": torch.cuda.max_memory_allocated()}), flush=True)
