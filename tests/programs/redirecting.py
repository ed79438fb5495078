"""Points descriptor 2 at its own log and leaks until stdin closes. It keeps its first stderr at the descriptor that the
argument gives, if any, and goes back to that when it gets a line."""

import ctypes
import os
import resource
import select
import sys

resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
saved = [os.dup2(2, int(number)) for number in sys.argv[1:]]
os.dup2(os.open("job.log", os.O_WRONLY | os.O_CREAT), 2)
cuda, handle = ctypes.CDLL("libcuda.so.1"), ctypes.c_uint64()
cuda.cuInit(0)
cuda.cuCtxCreate_v2(ctypes.byref(handle), 0, 0)
while True:
    cuda.cuMemAlloc_v2(ctypes.byref(handle), ctypes.c_size_t(1 << 20))
    cuda.cuMemFree_v2(handle)
    cuda.cuMemAlloc_v2(ctypes.byref(handle), ctypes.c_size_t(1 << 20))  # LEAKS
    if select.select([0], [], [], 0.01)[0]:
        if not os.read(0, 1):
            break
        os.dup2(saved[0], 2)
