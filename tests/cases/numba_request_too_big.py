"""One array is larger than any card.
verdict: oom-too-big-request
"""
import numpy as np
from numba import cuda

small = cuda.device_array(1 << 20, dtype=np.float32)
grid = cuda.device_array((1 << 19, 1 << 19), dtype=np.float32)  # BLAME
