"""A service on an RMM pool that files every request's result and never drops one.
verdict: leak
holder: results
fixed: fixed
"""

import json
import sys

import rmm

pool = rmm.mr.PoolMemoryResource(rmm.mr.CudaMemoryResource(), initial_pool_size=64 << 20)
statistics = rmm.mr.StatisticsResourceAdaptor(pool)
rmm.mr.set_current_device_resource(statistics)
table = rmm.DeviceBuffer(size=30_000_000)
results = {}


def answer(request):
    rows = rmm.DeviceBuffer.to_device(bytes(200_000))
    result = rmm.DeviceBuffer(size=1_000_003)  # BLAME
    result.copy_from_device(rows)
    results[0 if "fixed" in sys.argv else request] = result


for request in range(300):
    answer(request)

counts = statistics.allocation_counts
print("TRUTH", json.dumps({"live_bytes": counts.current_bytes, "peak_bytes": counts.peak_bytes, "reserved_bytes": pool.pool_size()}))
