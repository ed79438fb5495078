"""Prints the usual and the longest steps of a work of work.py, from its start. Arguments: the work, the core."""

import statistics
import sys
import time

import work

SECONDS, WARMING_STEPS = 15, 3

name, core = sys.argv[1], int(sys.argv[2])
_, step, finish = work.set_up([name])[name]
work.pin(core)
stamps = [time.monotonic()]
while stamps[-1] < stamps[0] + SECONDS:
    step()
    finish()
    stamps.append(time.monotonic())
times_ms = sorted([1000 * (end - start) for start, end in zip(stamps, stamps[1:])][WARMING_STEPS:])
longest = ", ".join(f"{ms:.0f}" for ms in times_ms[:-4:-1])
print(f"{len(times_ms)} steps, the median {statistics.median(times_ms):.1f} ms, the longest {longest} ms")
