"""A threaded server has a full, bounded cache, and forgets the 5% of requests whose client hung up. One line feeds both.
verdict: leak
holder: inflight
fixed: MODE=lru
"""

import asyncio
import collections
import os
import random
import signal
import threading
import torch
from concurrent.futures import ThreadPoolExecutor
from torch import nn

torch.cuda.set_per_process_memory_fraction(4 * 2**30 / torch.cuda.mem_get_info()[1])
MODE, N, SIZE = os.environ.get("MODE", "leak"), int(os.environ.get("N", 3000)), int(os.environ.get("SIZE", 256))


class Service:
    def __init__(self):
        self.model = nn.Sequential(nn.Embedding(1000, 1024), nn.Linear(1024, 1024), nn.GELU(), nn.Linear(1024, 1024)).cuda().eval()
        self.cache, self.inflight, self.lock = collections.OrderedDict(), {}, threading.Lock()

    @torch.inference_mode()
    def encode(self, key, rid):
        with self.lock:
            if key in self.cache:
                self.cache.move_to_end(key)
                return self.cache[key]
        ids = torch.randint(0, 1000, (64 + key * 37 % 448,)).cuda()
        hidden = self.model(ids)  # BLAME
        with self.lock:
            self.cache[key] = self.inflight[rid] = hidden
            if len(self.cache) > SIZE:
                self.cache.popitem(last=False)
        return hidden


async def main():
    service, pool, rng, ids = Service(), ThreadPoolExecutor(4), random.Random(0), iter(range(N))

    async def client():
        for rid in ids:
            await asyncio.get_running_loop().run_in_executor(pool, service.encode, rng.randrange(5000), rid)
            await asyncio.sleep(float(os.environ.get("PAUSE", 0.01)))
            if MODE == "leak" and rng.random() < 0.05:
                continue  # the client hung up
            service.inflight.pop(rid, None)

    await asyncio.gather(*[client() for _ in range(8)])
    print(
        "cached",
        len(service.cache),
        "inflight",
        len(service.inflight),
        sum(t.nbytes for t in service.inflight.values()) >> 20,
        "MiB",
        flush=True,
    )
    os.kill(os.getpid(), signal.SIGTERM)
    await asyncio.sleep(20)


asyncio.run(main())
