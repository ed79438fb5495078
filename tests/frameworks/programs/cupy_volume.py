"""Works on a cube of the side that --side gives, under a limit of the pool's own."""

import sys

import cupy

cupy.get_default_memory_pool().set_limit(size=500 << 20)
# The limit does not count this block, which is outside the pool.
cupy.cuda.runtime.malloc(300 << 20)
shape = [int(sys.argv[sys.argv.index("--side") + 1])] * 3
for _ in range(5):
    volume, spectrum = cupy.empty(shape, cupy.float32), cupy.empty(shape, cupy.complex64)
    del volume, spectrum
