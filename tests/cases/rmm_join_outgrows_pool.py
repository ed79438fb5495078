"""Two tables fit in a capped pool, but the result of joining them does not.
verdict: oom-working-set
"""

import json

import rmm

pool = rmm.mr.PoolMemoryResource(rmm.mr.CudaMemoryResource(), initial_pool_size=512 << 20, maximum_pool_size=512 << 20)
statistics = rmm.mr.StatisticsResourceAdaptor(pool)
rmm.mr.set_current_device_resource(statistics)
left = rmm.DeviceBuffer(size=200 << 20)
right = rmm.DeviceBuffer(size=150 << 20)

counts = statistics.allocation_counts
print("TRUTH", json.dumps({"live_bytes": counts.current_bytes, "peak_bytes": counts.peak_bytes, "reserved_bytes": pool.pool_size()}))
joined = rmm.DeviceBuffer(size=350 << 20)  # BLAME
