"""Alternating rounds: each arm is a process that times one round for every line it is sent."""

from __future__ import annotations

import contextlib
import os
import statistics
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import harness

PROGRAMS = Path(__file__).resolve().parent / "programs"


@dataclass
class Arm:
    command: harness.Command
    env: Mapping[str, str]


def environment(watched: bool, folder: str | Path, driver: Path | None = None) -> dict[str, str]:
    """Default settings, with or without gpuleak, on the real driver unless another is given."""
    variables = {name: value for name, value in os.environ.items() if not name.startswith(("GPULEAK_", "LD_PRELOAD"))}
    variables.update({"LD_PRELOAD": str(harness.LIBRARY), "GPULEAK_DIR": str(folder)} if watched else {})
    variables.update({"LD_LIBRARY_PATH": str(driver.parent)} if driver else {})
    return variables


def spread(values: Sequence[float], unit: str = "", digits: int = 3) -> str:
    """The median, with the quartiles."""
    low, median, high = statistics.quantiles(values, n=4)
    return f"{median:.{digits}g}{unit} ({low:.{digits}g} to {high:.{digits}g})"


@contextlib.contextmanager
def started(arm: Arm) -> Iterator[subprocess.Popen[str]]:
    command, pipe = [str(part) for part in arm.command], subprocess.PIPE
    with tempfile.TemporaryFile("w+") as log:
        with subprocess.Popen(command, env=arm.env, stdin=pipe, stdout=pipe, stderr=log, text=True, bufsize=1) as child:
            try:
                yield child
            except (BrokenPipeError, EOFError):
                # Another arm may be the one that ended, and then that one tells.
                with contextlib.suppress(subprocess.TimeoutExpired):
                    child.wait(1)
                if child.returncode is None:
                    raise
            has_ended_early = child.poll() is not None
        if child.returncode or has_ended_early:
            log.seek(0)
            raise RuntimeError(f"{' '.join(command)} ended with {child.returncode}:\n{log.read()[-2000:]}")


def one_round(child: subprocess.Popen[str], request: str) -> float:
    assert child.stdin and child.stdout
    child.stdin.write(request + "\n")
    answer = child.stdout.readline()
    if not answer:
        raise EOFError
    return float(answer)


def alternate(arms: Sequence[Arm], requests: Sequence[str], rounds: int, core: int | None) -> list[list[list[float]]]:
    """The nanoseconds of every round, by request and then by arm. The first round only warms up."""
    times: list[list[list[float]]] = [[[] for _ in arms] for _ in requests]
    with contextlib.ExitStack() as stack:
        children = [stack.enter_context(started(arm)) for arm in arms]
        for request in requests:
            for child in children:
                one_round(child, request)
        for child in children if core is not None else []:
            for thread in os.listdir(f"/proc/{child.pid}/task"):
                with contextlib.suppress(ProcessLookupError):
                    os.sched_setaffinity(int(thread), {core or 0})
        for number in range(rounds):
            for request, by_arm in zip(requests, times):
                # The order turns, so that no arm always follows the same other.
                for index in ((number + offset) % len(arms) for offset in range(len(arms))):
                    by_arm[index].append(one_round(children[index], request))
    return times


def added(times: Sequence[float], baseline: Sequence[float]) -> list[float]:
    return [time - base for time, base in zip(times, baseline)]


def ratios(times: Sequence[float], baseline: Sequence[float]) -> list[float]:
    return [time / base for time, base in zip(times, baseline)]
