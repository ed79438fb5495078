"""Keeps 1 MiB, and starts a child that keeps 2 MiB and another that does not use CUDA."""

import multiprocessing
import sys

from cuda_by_ctypes import allocate

if __name__ == "__main__":
    allocate(1 << 20)
    for work, argument in [(allocate, 2 << 20), (abs, 0)]:
        child = multiprocessing.get_context(sys.argv[1]).Process(target=work, args=[argument])
        child.start()
        child.join()
        print(child.exitcode, flush=True)
