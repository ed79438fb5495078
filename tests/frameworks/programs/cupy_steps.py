"""A worker thread makes arrays that the main thread keeps or drops. With `limit`, the pool refuses one."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor

import cupy

MIB = 1 << 20
pool = cupy.get_default_memory_pool()


def make():
    return cupy.empty(MIB, dtype=cupy.uint8)  # LEAK


# The pool is grown here, so that CUDA calls alone would blame this line.
first = cupy.empty(400 * MIB, dtype=cupy.uint8)
del first
results = []
with ThreadPoolExecutor(1) as worker:
    for _ in range(300):
        results.append(worker.submit(make).result())
        if sys.argv[1] != "leak":
            results.pop()
print(json.dumps({"live": pool.used_bytes(), "reserved": pool.total_bytes()}), flush=True)
if sys.argv[1] == "limit":
    pool.set_limit(size=500 * MIB)
    image = cupy.empty(300 * MIB, dtype=cupy.uint8)
    copy = cupy.empty_like(image)  # REQUEST
