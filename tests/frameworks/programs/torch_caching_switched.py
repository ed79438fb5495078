import torch

cached = torch.empty(400 << 20, dtype=torch.uint8, device="cuda")
torch.cuda.memory.caching_allocator_enable(False)
uncached = torch.empty(100 << 20, dtype=torch.uint8, device="cuda")
