"""Only the first token's embedding is kept from each batch, under no_grad, but that 96 KiB view keeps the whole 48 MiB output.
verdict: oom-leak
says: view
fixed: --fixed
holder: embeddings
"""

import json
import sys
import time
import torch
from torch import nn

torch.cuda.set_per_process_memory_fraction(3 * 2**30 / torch.cuda.get_device_properties(0).total_memory)
encoder = nn.Sequential(nn.Linear(768, 768), nn.GELU(), nn.Linear(768, 768)).cuda().eval()
embeddings, seen = [], []
try:
    with torch.no_grad():
        for batch in range(200):
            hidden = encoder(torch.randn(32, 512, 768, device="cuda"))  # BLAME
            embeddings.append(hidden[:, 0].clone() if "--fixed" in sys.argv else hidden[:, 0])  # BLAME
            seen.append(torch.cuda.memory_allocated())
            time.sleep(0.01)
        torch.cat(embeddings).cpu()
finally:
    print(
        "TRUTH",
        json.dumps({"batches": len(seen), "early": seen[3], "late": seen[-1], "bytes_wanted": sum(e.numel() * 4 for e in embeddings)}),
        flush=True,
    )
