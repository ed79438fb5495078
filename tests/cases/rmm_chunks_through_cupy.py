"""Sums a data set chunk by chunk, with CuPy allocating from each of RMM's usual resources.
verdict: healthy
environment: RESOURCE=pool
environment: RESOURCE=plain
environment: RESOURCE=async
"""

import json
import os

import cupy
import rmm
from rmm.allocators.cupy import rmm_cupy_allocator

resource = {
    "pool": lambda: rmm.mr.PoolMemoryResource(rmm.mr.CudaMemoryResource(), initial_pool_size=1 << 30),
    "plain": rmm.mr.CudaMemoryResource,
    "async": rmm.mr.CudaAsyncMemoryResource,
}[os.environ["RESOURCE"]]()
statistics = rmm.mr.StatisticsResourceAdaptor(resource)
rmm.mr.set_current_device_resource(statistics)
cupy.cuda.set_allocator(rmm_cupy_allocator)

total = cupy.zeros(1000)
for chunk in range(200):
    rows = cupy.full((1000 + chunk % 7 * 100, 1000), chunk, dtype="float64")
    total += (rows * rows).sum(axis=0)
print(float(total[0]))

counts = statistics.allocation_counts
print("TRUTH", json.dumps({"live_bytes": counts.current_bytes, "peak_bytes": counts.peak_bytes}))
