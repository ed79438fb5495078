"""Arrays that are kept, or dropped and freed late. With `tight`, every other one fits only once those are freed."""

import sys

from numba import cuda

mode, steps = sys.argv[1], int(sys.argv[2])
done = {}
for step in range(steps):
    done[step] = cuda.device_array((150 if mode == "tight" else 1) << 20, dtype="u1")  # LEAK
    if mode != "leak":
        del done[step]
if mode == "huge":
    cuda.device_array(1 << 40, dtype="u1")  # REQUEST
