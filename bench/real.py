"""The benchmarks that need a GPU and the frameworks."""

from __future__ import annotations

import ctypes
import json
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path
from statistics import mean, median, stdev

from rounds import PROGRAMS, Arm, added, alternate, build, environment, in_groups, ratios, spread
from support import simulator
from support.harness import GPULEAK, LIBRARY, MIB

WORK = [sys.executable, str(PROGRAMS / "work.py")]
# Histories are finest while a job is young, which is when they cost most.
AGES = ["first seconds", "after two minutes"]
SECONDS_OF_SWITCHING = 45
COMPARED = {"tensor": ["torch 30"], "steps": ["resnet", "gpt2"], "threads": ["threads 8 10"]}
# Its exit status is a verdict on the program, which is of no interest here.
SANITIZER = ["sh", "-c", 'compute-sanitizer --leak-check full --log-file /dev/stderr "$@" || true', "sh"]


def both_arms(folder: Path, *works: str) -> list[Arm]:
    return [Arm([*WORK, *works], environment(watched, folder)) for watched in (False, True)]


def tensor(folder: Path, core: int) -> Iterator[str]:
    history = Arm([*WORK, "torch", "history"], environment(False, folder))
    unwatched, watched = both_arms(folder, "torch")
    (groups,) = in_groups([watched, unwatched, history], ["torch 30"], 15, core)
    plain = [median(group[1]) for group in groups]
    ours, theirs = ([median(added(group[arm], group[1])) for group in groups] for arm in (0, 2))
    yield f"torch.empty and its free, 30 frames: {spread(plain, ' ns', 4)}; gpuleak adds {spread(ours, ' ns')}"
    yield f"  _record_memory_history adds {spread(theirs, ' ns', 4)}; ratio {spread(ratios(ours, theirs))}"


def steps(folder: Path, core: int) -> Iterator[str]:
    requests = {"resnet": "resnet", "gpt2": "gpt2", "gpt2 30": "gpt2, called 30 frames deep"}
    by_request = in_groups(both_arms(folder, "resnet", "gpt2", "age"), [*requests], 24, core, again_after="age")
    for (age, title), pairs in zip(product(AGES, requests.values()), by_request):
        plain_ms = [median(plain) / 1e6 for plain, _ in pairs]
        percent = [100 * (median(ratios(watched, plain)) - 1) for plain, watched in pairs]
        # Medians would hide rare pauses.
        in_all = [100 * (sum(watched) / sum(plain) - 1) for plain, watched in pairs]
        yield f"{title}, {age}: {spread(plain_ms, ' ms')}; gpuleak adds {spread(percent, '%', 2)}"
        yield f"  all rounds summed: {mean(in_all):.1f}%, standard error {stdev(in_all) / len(in_all) ** 0.5:.1f}"
    recording = next(folder.glob("*.gpuleak"))
    began = time.monotonic()
    report = subprocess.run([GPULEAK, "report", "--json", recording], capture_output=True, check=True).stdout
    seconds, sites = time.monotonic() - began, len(json.loads(report)["processes"][0]["sites"])
    yield f"  their recording: {recording.stat().st_size / MIB:.2f} MiB, {sites} sites; its report: {seconds:.2f} s"


def threads(folder: Path, _core: int) -> Iterator[str]:
    program = build("calls.c", simulator.driver(), "-Wl,--enable-new-dtags")
    arms = [Arm([program], environment(watched, folder, real_driver())) for watched in (False, True)]
    for count, (plain, watched) in zip((1, 8), alternate(arms, ["threads 1", "threads 8"], 15, None)):
        cost = spread(added(watched, plain), " ns", 4)
        yield f"cuMemAlloc and its free on {count} threads: {spread(plain, ' ns', 5)}; gpuleak adds {cost}"


def real_driver() -> Path:
    ctypes.CDLL("libcuda.so.1")
    maps = Path("/proc/self/maps").read_text().split()
    return Path(next(word for word in maps if "/libcuda.so" in word))


def against(folder: Path, core: int, name: str, library: Path) -> Iterator[str]:
    """How much longer a benchmark's rounds take with this build's library than with another, and than with none."""
    requests = COMPARED[name]
    command: list[str | Path] = [*WORK, "age", *(request.split()[0] for request in requests)]
    if name == "threads":
        command = [build("calls.c", simulator.driver(), "-Wl,--enable-new-dtags")]
    ours = environment(True, folder, real_driver() if name == "threads" else None)
    arms = [Arm(command, {**ours, "LD_PRELOAD": preload}) for preload in ("", str(LIBRARY), str(library))]
    groups, pinned = {"tensor": (10, core), "steps": (15, core), "threads": (15, None)}[name]
    comparisons = {"than the other library": (1, 2), "than without gpuleak": (1, 0), "for the other library": (2, 0)}
    by_request = in_groups(arms, requests, groups, pinned, again_after="age" if name == "steps" else None)
    for (age, request), by_group in zip(product(AGES, requests), by_request):
        for title, (arm, base) in comparisons.items():
            percent = [100 * (median(ratios(group[arm], group[base])) - 1) for group in by_group]
            error = stdev(percent) / len(percent) ** 0.5
            figures = f"{spread(percent, '%', 2)}; mean {mean(percent):.1f}%, standard error {error:.1f}"
            yield f"{request}, {age}, longer {title}: {figures}"


def large_step(folder: Path, core: int) -> Iterator[str]:
    ((plain, watched),) = alternate(both_arms(folder, "large_resnet"), ["large_resnet"], 20, core)
    percent = [100 * (ratio - 1) for ratio in ratios(watched, plain)]
    yield f"a GPU-bound step: {spread([it / 1e6 for it in plain], ' ms')}; gpuleak adds {spread(percent, '%', 2)}"


def hooks(folder: Path, core: int) -> Iterator[str]:
    """What each group of hooks adds to a step, within one process."""
    for model in "resnet", "gpt2":
        command = [sys.executable, str(PROGRAMS / "hooks.py"), model, str(SECONDS_OF_SWITCHING), str(core)]
        printed = subprocess.check_output(command, env=environment(True, folder), stderr=subprocess.DEVNULL)
        for age, figures in zip(AGES, map(json.loads, printed.splitlines())):
            yield f"{model}, {age}: {figures['ms']:.2f} ms"
            for arm, (percent, error) in figures["added"].items():
                yield f"  {arm}: {percent:+.2f}%, standard error {error:.2f}"


def pauses(folder: Path, core: int) -> Iterator[str]:
    """What medians hide. The job has one core, which gpuleak's thread and its checks for leaks share."""
    for watched in False, True:
        command = [sys.executable, str(PROGRAMS / "pauses.py"), "resnet", str(core)]
        printed = subprocess.check_output(command, env=environment(watched, folder), stderr=subprocess.DEVNULL)
        yield f"resnet {'with' if watched else 'without'} gpuleak: {printed.decode().strip()}"


def frameworks(folder: Path, core: int) -> Iterator[str]:
    for work in ("cupy", "jax", "numba"):
        (pairs,) = in_groups(both_arms(folder, work), [f"{work} 30"], 8, core)
        plain, cost = zip(*((median(plain), median(added(watched, plain))) for plain, watched in pairs))
        yield f"{work} array: {spread(plain, ' ns', 4)}; gpuleak adds {spread(cost, ' ns', 4)}"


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
        yield from pool.map(slowdown, ["torch", "resnet", "gpt2", "cupy", "jax", "numba"])
