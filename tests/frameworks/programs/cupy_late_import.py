"""Imports CuPy inside a function. Without pytest, CuPy saves the ImportError, and so that function's variables."""

import sys

if sys.argv[1] == "early":
    __import__("cupy")


def prepare():
    import cupy

    cupy.get_default_memory_pool().set_limit(size=500 << 20)
    scratch = cupy.empty(300 << 20, cupy.uint8)  # KEPT
    return cupy, len(scratch)


cupy, size = prepare()
work = cupy.empty(size, cupy.uint8)
