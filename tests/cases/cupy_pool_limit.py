"""The pool's own limit refuses a request, without any CUDA call.
verdict: oom-working-set
"""
import json
import cupy as cp

pool = cp.get_default_memory_pool()
pool.set_limit(size=1 << 30)
image = cp.ones(100 << 20, dtype=cp.float32)
smooth = image * 0.5
try:
    edges = image - smooth  # BLAME
finally:
    print("TRUTH", json.dumps({"live_bytes": pool.used_bytes(), "reserved_bytes": pool.total_bytes()}))
