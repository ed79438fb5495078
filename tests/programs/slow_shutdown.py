"""Appends to one array, reads the result, and frees it in an exit callback that then takes its time."""

import atexit
import ctypes
import time

STEP_BYTES = 1 << 20
array = ctypes.c_uint64()


def shut_down():
    assert driver.cuMemFree_v2(array) == 0
    time.sleep(2.5)


# Callbacks run in reverse, so gpuleak's own must be registered after this one.
atexit.register(shut_down)

from cuda_by_ctypes import context, driver  # noqa: E402

assert driver.cuCtxSetCurrent(context) == 0
for step in range(50):
    longer = ctypes.c_uint64()
    assert driver.cuMemAlloc_v2(ctypes.byref(longer), ctypes.c_size_t((step + 1) * STEP_BYTES)) == 0
    if step:
        assert driver.cuMemcpyDtoD_v2(longer, array, ctypes.c_size_t(step * STEP_BYTES)) == 0
        assert driver.cuMemFree_v2(array) == 0
    array = longer
    time.sleep(0.03)
assert driver.cuMemcpyDtoH_v2(ctypes.create_string_buffer(8), array, ctypes.c_size_t(8)) == 0
