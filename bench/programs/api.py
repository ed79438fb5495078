"""Times the Python API under gpuleak. Arguments: how many sites, live tensors and dictionaries the program has."""

from __future__ import annotations

import statistics
import sys
import time

import gpuleak
import torch

sites, tensors, dictionaries = map(int, sys.argv[1:])
lines = f"kept.extend(torch.empty(8, device='cuda') for _ in range({tensors // sites}))\n" * sites
kept: list[object] = [{"key": [number]} for number in range(dictionaries)]
exec(compile(lines, "generated.py", "exec"))


def clean_block() -> None:
    with gpuleak.no_leaks():
        torch.empty(8, device="cuda")


for name, call in {"mark": lambda: gpuleak.mark("here"), "no_leaks": clean_block, "report": gpuleak.report}.items():
    seconds = []
    for _ in range(5):
        began = time.monotonic()
        call()
        seconds.append(time.monotonic() - began)
    print(f"{name}: {statistics.median(seconds) * 1000:.3g} ms", flush=True)
print(time.monotonic())
