"""Every array is dropped at once, but Numba frees them in batches, so the last few are still waiting at exit.
verdict: healthy
"""
import numpy as np
from numba import cuda

tile = np.ones(4 << 20, dtype=np.float32)
for index in range(9):
    assert cuda.to_device(tile).copy_to_host()[0] == 1
