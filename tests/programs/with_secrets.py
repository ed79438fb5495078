"""Leaks on a line that has a token."""

import ctypes

cuda, context, block = ctypes.CDLL("libcuda.so.1"), ctypes.c_uint64(), ctypes.c_uint64()
cuda.cuInit(0), cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0), cuda.cuCtxSetCurrent(context)
for _ in range(100):
    cuda.cuMemAlloc_v2(ctypes.byref(block), ctypes.c_size_t(1 << 20)), cuda.cuMemFree_v2(block)
    cuda.cuMemAlloc_v2(ctypes.byref(block), ctypes.c_size_t(1 << 20)), dict(token="FAKE-source")
