"""Uses the gpuleak package in the way that the argument names. Runs on Python 3.6."""

import ctypes
import shutil
import sys

import gpuleak

gpuleak.mark("before CUDA")
driver = ctypes.CDLL("libcuda.so.1")


class Block:
    def __init__(self, size=1 << 20):
        import cuda_by_ctypes

        self.address = ctypes.c_uint64()
        assert driver.cuCtxSetCurrent(cuda_by_ctypes.context) == 0
        assert driver.cuMemAlloc_v2(ctypes.byref(self.address), ctypes.c_size_t(size)) == 0  # ALLOCATES

    def __del__(self, free=driver.cuMemFree_v2):
        free(self.address)


def leak_after_deletion():
    Block()
    shutil.rmtree("gpuleak-out")
    leak()


def leak():
    kept = []
    with gpuleak.no_leaks():
        Block()
        kept.append(Block(3 << 20))


def cycle():
    with gpuleak.no_leaks():
        block = Block()
        block.itself = block
        del block


def replace():
    latest = [Block()]
    with gpuleak.no_leaks():
        latest[0] = Block()


def garbage_from_before():
    block = Block(4 << 20)
    block.itself = block
    del block
    leak()


def other_error():
    kept = []
    with gpuleak.no_leaks():
        kept.append(Block())
        raise KeyError("its own")


def report():
    print(gpuleak.report().verdict)
    kept = [Block() for _ in range(200)]
    gpuleak.mark("é\0\x1b")
    found = gpuleak.report()
    print(found.verdict, found["processes"][0]["findings"][0]["blocks"] == len(kept))
    print(found)


def nothing():
    pass


globals()[sys.argv[1]]()
