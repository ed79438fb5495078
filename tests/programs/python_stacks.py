"""Allocates under many kinds of frame, each time a new size, and prints each size's stack as Python sees it.

Runs on Python 3.6.
"""

import ctypes
import itertools
import json
import os
import sys
import threading

from cuda_by_ctypes import context, driver

sizes = itertools.count(1)
lock = threading.Lock()
expected = []


def callers():
    frame, stack = sys._getframe(1), []
    while frame:
        stack.append([frame.f_code.co_filename, frame.f_code.co_name, frame.f_lineno])
        frame = frame.f_back
    return stack


def allocate():
    with lock:
        size = next(sizes)
    driver.cuCtxSetCurrent(context)
    status, stack = driver.cuMemAlloc_v2(ctypes.byref(ctypes.c_uint64()), ctypes.c_size_t(size)), callers()
    assert status == 0
    expected.append([size, stack])


def generator():
    yield allocate()
    yield allocate()


def delegating():
    yield from generator()


async def coroutine():
    allocate()


class Model:
    def __init__(self):
        allocate()

    @property
    def weights(self):
        return allocate()


def construct_often():
    for _ in range(300):
        assert Model().weights is None


def recurse(depth):
    return recurse(depth - 1) if depth else allocate()


def while_handling():
    try:
        raise KeyError
    except KeyError:
        allocate()
    finally:
        allocate()


def run_source(text, file):
    exec(compile(text, os.path.abspath(file), "exec"), {"allocate": allocate})


allocate()
list(delegating())
next(coroutine().__await__(), None)
sorted([1, 2], key=lambda item: allocate() or item)
results = [allocate() for _ in range(2)]
pair = (
    allocate(),
    allocate(),
)
construct_often()
recurse(40)
while_handling()

threads = [threading.Thread(target=construct_often) for _ in range(4)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()

# Gaps too wide, in lines and in instructions, for one entry of a line table.
wide = " x = [" + "len(''), " * 300 + "]\n allocate()\n" + "\n" * 700
run_source("def long():\n for _ in range(2):\n  allocate()\n" + wide * 8 + "long()", "long.py")

# Each of these is freed before the next is made, so they share an address.
for number in range(100):
    run_source("\n" * number + "allocate()", "short_lived.py")
    run_source("allocate()", f"short_lived_{number}.py")
    padding = "x = len('')\n" * 40
    run_source(padding + "\n" * (number % 3) + "allocate()\n" + "\n" * (2 - number % 3) + padding, "similar.py")

# Strings of 1, 2 and 4 bytes a character.
for name in ["café", "训练", "𠮷田"]:
    run_source(f"def {name}():\n allocate()\n{name}()", f"{name}/{name}.py")

json.dump(expected, sys.stdout)
