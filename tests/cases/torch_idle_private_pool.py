"""An emptied MemPool keeps 700 MiB that no other request may use.
verdict: oom-pool-reserved
says: MemPool|private pool
never: [Cc]ut the batch|expandable
"""

import torch

torch.cuda.set_per_process_memory_fraction(1 * 2**30 / torch.cuda.mem_get_info()[1])


def block(mib):
    return torch.empty(mib << 20, dtype=torch.uint8, device="cuda")  # BLAME


pool = torch.cuda.MemPool()
with torch.cuda.use_mem_pool(pool):
    scratch = block(700)
del scratch
kept = block(100)
wanted = block(300)  # BLAME
