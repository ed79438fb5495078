"""What each group of hooks adds to a step, by switching them between rounds within one process. It runs under gpuleak.

Arguments: a work of work.py, the seconds to spend on each age, and the core. It prints a line of JSON for each age.
"""

from __future__ import annotations

import ctypes
import json
import mmap
import os
import random
import statistics
import subprocess
import sys
import time

import numpy
import work

LIBRARY = os.environ["LD_PRELOAD"]
# Parts of the hooked names. Hooks that are in no group stay on, as no step calls them.
GROUPS = {
    "tensors": ["reportMemoryUsage"],
    "launches and copies": ["Launch", "Memcpy", "Memset"],
    "shapes": ["_generic", "resize_cuda"],
    "nodes and workspaces": ["evaluate_function", "CUDABlas"],
    "other CUDA calls": ["cuCtx", "cuFunc", "cuKernel", "cuLibrary", "cuModule", "cuOccupancy", "cuStream", "cuEvent"],
}
WRITABLE_SEGMENT = 6 << 32 | 1

libc = ctypes.CDLL("libc.so.6")
libc.dlvsym.restype, libc.dlvsym.argtypes = ctypes.c_size_t, [ctypes.c_void_p, ctypes.c_char_p, ctypes.c_char_p]
libc.mprotect.argtypes = [ctypes.c_size_t, ctypes.c_size_t, ctypes.c_int]
Lookup = ctypes.CFUNCTYPE(ctypes.c_size_t, ctypes.c_void_p, ctypes.c_char_p)
plain_dlsym = Lookup(libc.dlvsym(libc._handle, b"dlsym", b"GLIBC_2.34"))


class Module(ctypes.Structure):
    """The start of `dl_phdr_info`. Each program header is seven words."""

    _fields_ = [
        ("base", ctypes.c_size_t),
        ("path", ctypes.c_char_p),
        ("headers", ctypes.POINTER(ctypes.c_uint64 * 7)),
        ("count", ctypes.c_uint16),
    ]


def data_of_libraries() -> list[tuple[str, int, int]]:
    """Each library's path, with the address and number of the words that the loader or the library may have written."""
    found = []

    def visit(module: ctypes._Pointer[Module]) -> int:
        path, base = module[0].path.decode(), module[0].base
        for kind_and_flags, _offset, address, _, _, size, _ in module[0].headers[: module[0].count]:
            if kind_and_flags == WRITABLE_SEGMENT and path != LIBRARY:
                found.append((path, (base + address) // 8 * 8, size // 8))
        return 0

    libc.dl_iterate_phdr(ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(Module))(visit), None)
    return found


def hooks_by_address(libraries: set[str]) -> dict[int, tuple[str, int]]:
    """For each exported hook and each wrapper that `dlsym` hands out: its group and the real function."""
    own, others = ctypes.CDLL(LIBRARY), [ctypes.CDLL(path, os.RTLD_NOLOAD) for path in libraries]
    found = {}
    for name in subprocess.check_output(["nm", "-Dj", "--defined-only", LIBRARY], text=True).split():
        group = next((group for group, parts in GROUPS.items() if any(part in name for part in parts)), None)
        library = next((it for it in others if plain_dlsym(it._handle, name.encode())), None)
        if group and library:
            real, fetched = plain_dlsym(library._handle, name.encode()), ctypes.cast(library[name], ctypes.c_void_p)
            hooks = {plain_dlsym(own._handle, name.encode()), fetched.value or real} - {real}
            found |= dict.fromkeys(hooks, (group, real))
    return found


def switches() -> list[tuple[ctypes.c_size_t, str, int, int]]:
    """Each word through which calls reach a hook, with the hook's group, the hook and the real function."""
    mappings = data_of_libraries()
    hooks = hooks_by_address({path for path, *_ in mappings if "/libcuda.so" in path or "/libtorch" in path})
    found = []
    for _, start, count in mappings:
        words = numpy.frombuffer((ctypes.c_int64 * count).from_address(start), numpy.int64)
        for index in numpy.flatnonzero(numpy.isin(words, list(hooks))).tolist():
            address, (group, real) = start + 8 * index, hooks[int(words[index])]
            libc.mprotect(address - address % mmap.PAGESIZE, mmap.PAGESIZE, mmap.PROT_READ | mmap.PROT_WRITE)
            found.append((ctypes.c_size_t.from_address(address), group, int(words[index]), real))
    return found


def added_percent(times: list[float], without: list[float]) -> list[float]:
    """The mean of the middle 80% of the rounds' ratios, and its standard error."""
    ratios = sorted(100 * (one / other - 1) for one, other in zip(times, without))
    middle = ratios[len(ratios) // 10 : -len(ratios) // 10]
    return [statistics.mean(middle), statistics.stdev(middle) / len(middle) ** 0.5 / 0.8]


name, seconds, core = sys.argv[1], float(sys.argv[2]), int(sys.argv[3])
works = work.set_up([name, "age"])
_, step, finish = works[name]
work.timed(0, 150, step, finish)
words = switches()
# Tensors cost more without the hook on nodes, so they are not timed alone.
others = [group for group in GROUPS if group != "tensors"]
arms = {"none": [], "all": list(GROUPS), "all but tensors": others, **{group: [group] for group in others}}
plans = {arm: [(word, hook if group in on else real) for word, group, hook, real in words] for arm, on in arms.items()}
work.pin(core)
for is_aged in False, True:
    times: dict[str, list[float]] = {arm: [] for arm in arms}
    for word, target in plans["all"]:
        word.value = target
    if is_aged:
        work.timed(0, *works["age"])
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        for arm in random.sample(list(arms), len(arms)):
            for word, target in plans[arm]:
                word.value = target
            # The card has the time to keep up, and waiting for its last kernel would only add noise.
            times[arm].append(work.timed(0, 2, step, lambda: None))
            finish()
    added = {arm: added_percent(times[arm], times["none"]) for arm in arms if arm != "none"}
    print(json.dumps({"ms": statistics.median(times["none"]) / 1e6, "added": added}), flush=True)
