"""Arrays of changing sizes come and go, while the program runs a memory hook of its own.
verdict: healthy
"""
import json
import random
import cupy as cp
from cupy.cuda import memory_hook


class Counter(memory_hook.MemoryHook):
    name, calls = "Counter", 0

    def malloc_postprocess(self, **details):
        self.calls += 1


rng = random.Random(0)
with Counter() as counter:
    for step in range(300):
        samples = cp.empty(rng.randint(1000, 4_000_000), dtype=cp.float32)
    assert list(memory_hook.get_memory_hooks()) == ["Counter"] and counter.calls == 300
pool = cp.get_default_memory_pool()
print("TRUTH", json.dumps({"live_bytes": pool.used_bytes(), "reserved_bytes": pool.total_bytes()}))
