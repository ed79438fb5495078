"""The simulated driver, for Python programs. Runs on Python 3.6."""

import ctypes

driver = ctypes.CDLL("libcuda.so.1")
context = ctypes.c_uint64()
assert driver.cuInit(0) == driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0


def allocate(size):
    assert driver.cuCtxSetCurrent(context) == 0
    assert driver.cuMemAlloc_v2(ctypes.byref(ctypes.c_uint64()), ctypes.c_size_t(size)) == 0
