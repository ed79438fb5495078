import contextlib

import torch

inputs = torch.empty(400 << 20, dtype=torch.uint8, device="cuda")
for size in (900 << 20, 1 << 61):
    with contextlib.suppress(torch.OutOfMemoryError):
        torch.empty(size, dtype=torch.uint8, device="cuda")
torch.cuda.set_per_process_memory_fraction(0.5)
outputs = torch.empty_like(inputs)  # REQUEST
