"""As work.py, but with windows.c preloaded. A round gives the percentage that recording its tensors adds to a step."""

from __future__ import annotations

import ctypes
import math
import statistics
import sys
from collections.abc import Callable

import work

PAIRS_OF_STEPS = 10

windows = ctypes.CDLL(None)
windows.end_step.restype = ctypes.c_double


def added_percent(step: Callable[[], object], finish: Callable[[], object]) -> float:
    def even_against_odd(recorded_parity: int) -> float:
        windows.begin_step(recorded_parity)
        step()
        ratio = float(windows.end_step())
        finish()
        return ratio

    step()
    # The windows' own lengths cancel out, and the cost of recording is left twice.
    factors = [math.sqrt(even_against_odd(0) / even_against_odd(1)) for _ in range(PAIRS_OF_STEPS)]
    return 100 * (statistics.median(factors) - 1)


works = work.set_up(sys.argv[1:])
for line in sys.stdin:
    name = line.strip()
    print(work.timed(0, *works[name]) if name == "age" else added_percent(*works[name][1:]), flush=True)
