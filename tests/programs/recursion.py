"""Keeps a block at every thousandth level on the way down to a depth of 10,000, and exits there."""

import sys

from cuda_by_ctypes import allocate, driver


def descend(depth):
    if depth % 1000 == 0:
        allocate(1 << 20)  # KEPT
    if depth == 10_000:
        print(driver.sim_live_bytes(0, 0))
        sys.exit()
    descend(depth + 1)


sys.setrecursionlimit(11_000)
descend(1)
