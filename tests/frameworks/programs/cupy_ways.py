"""Takes memory from CuPy's pools and gives it back in every way. Four blocks of 1 MiB are left."""

import contextlib
import json

import cupy
import numpy
from cupy.cuda import memory_hook

MIB = 1 << 20
pool = cupy.get_default_memory_pool()


class Counter(memory_hook.MemoryHook):
    name, mallocs, frees = "Counter", 0, 0

    def malloc_postprocess(self, **details):
        self.mallocs += 1

    def free_preprocess(self, **details):
        self.frees += 1


def broken_allocator(size):
    raise ValueError("This is no lack of memory.")


for _ in range(2):
    plain = cupy.empty(MIB - 1, dtype=cupy.uint8)
    direct = pool.malloc(MIB)
    by_numpy = pool.malloc(numpy.int64(MIB))
    with Counter() as counter:
        under_a_hook = pool.malloc(MIB)
    freed_by_a_call = pool.malloc(MIB)
    freed_by_a_call.mem.free()
    nothing = pool.malloc(0)
for bad_call in (lambda: pool.malloc("1"), lambda: cupy.cuda.MemoryPool(broken_allocator).malloc(MIB)):
    with contextlib.suppress(TypeError, ValueError):
        bad_call()
outlives_its_pool = cupy.cuda.MemoryPool().malloc(MIB)
del outlives_its_pool
print(json.dumps({"live": pool.used_bytes(), "hook": [counter.mallocs, counter.frees]}))
