"""The benchmarks that need a GPU and the frameworks."""

from __future__ import annotations

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import GPULEAK, MIB
from rounds import PROGRAMS, Arm, added, alternate, environment, ratios, spread

WORK = [sys.executable, str(PROGRAMS / "work.py")]
# Its exit status is a verdict on the program, which is of no interest here.
SANITIZER = ["sh", "-c", 'compute-sanitizer --leak-check full --log-file /dev/stderr "$@" || true', "sh"]
# Processes differ from one another by about as much as gpuleak costs, so each arm of a whole step has several.
PROCESSES_PER_ARM = 3


def both_arms(folder: Path, *works: str) -> list[Arm]:
    return [Arm([*WORK, *works], environment(watched, folder)) for watched in (False, True)]


def tensor(folder: Path, core: int) -> Iterator[str]:
    history = Arm([*WORK, "torch", "history"], environment(False, folder))
    ((plain, watched, recorded),) = alternate([*both_arms(folder, "torch"), history], ["torch"], 61, core)
    ours, theirs = added(watched, plain), added(recorded, plain)
    yield f"torch.empty and its free, 30 frames: {spread(plain, ' ns', 4)}; gpuleak adds {spread(ours, ' ns')}"
    yield f"  _record_memory_history adds {spread(theirs, ' ns', 4)}; ratio {spread(ratios(ours, theirs))}"


def steps(folder: Path, core: int) -> Iterator[str]:
    works = ["resnet", "gpt2"]
    for work, times in zip(works, alternate(both_arms(folder, *works) * PROCESSES_PER_ARM, works, 21, core)):
        plain, watched = ([sum(same) / PROCESSES_PER_ARM for same in zip(*times[arm::2])] for arm in (0, 1))
        percent = [100 * (ratio - 1) for ratio in ratios(watched, plain)]
        yield f"{work}: {spread([ns / 1e6 for ns in plain], ' ms')}; gpuleak adds {spread(percent, '%', 2)}"
    recording = next(folder.glob("*.gpuleak"))
    began = time.monotonic()
    report = subprocess.run([GPULEAK, "report", "--json", recording], capture_output=True, check=True).stdout
    seconds, sites = time.monotonic() - began, len(json.loads(report)["processes"][0]["sites"])
    yield f"  their recording: {recording.stat().st_size / MIB:.2f} MiB, {sites} sites; its report: {seconds:.2f} s"


def frameworks(folder: Path, core: int) -> Iterator[str]:
    for work in ("cupy", "jax", "numba"):
        ((plain, watched),) = alternate(both_arms(folder, work), [work], 21, core)
        yield f"{work} array: {spread(plain, ' ns', 4)}; gpuleak adds {spread(added(watched, plain), ' ns', 4)}"


def sanitizer(folder: Path, core: int) -> Iterator[str]:
    def slowdown(work: str) -> str:
        arms = [Arm([*launcher, *WORK, work], environment(False, folder)) for launcher in (SANITIZER, [])]
        try:
            ((checked, plain),) = alternate(arms, [work], 3, None)
        except RuntimeError as error:
            return f"{work} does not run under compute-sanitizer: {error}"
        return f"{work} under compute-sanitizer: {spread(ratios(checked, plain), ' times')} as long"

    # Side by side, since it takes long to start.
    with ThreadPoolExecutor() as pool:
        yield from pool.map(slowdown, ["torch", "resnet", "gpt2"])
