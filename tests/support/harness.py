"""Runs programs under the preloaded library, on the simulated driver, and reads their reports."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import select
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import unittest
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Optional, Union

from support import simulator

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = ROOT / "tests" / "programs"
PACKAGE_PATH = ROOT / "python"
LIBRARY = simulator.TARGET / "release" / "libgpuleak.so"
GPULEAK = LIBRARY.with_name("gpuleak")
BUILD = simulator.TARGET / "test-programs"
MIB = 1 << 20
TIMEOUT_S = 60

Json = dict[str, Any]
Command = Sequence[Union[str, int, Path]]
# A value of None removes the variable.
Variables = Optional[Mapping[str, Union[str, Path, None]]]


@dataclass
class Result:
    """How a command ended. `status` is negative for a signal; `reports` are the parsed .json files."""

    status: int
    stdout: str
    stderr: str
    reports: list[Json]
    folder: Path

    @property
    def processes(self) -> list[Json]:
        return [process for report in self.reports for process in report["processes"]]

    @property
    def process(self) -> Json:
        """The only process that was reported on."""
        if len(self.processes) != 1:
            raise AssertionError(f"{len(self.processes)} reports, status {self.status}, stderr:\n{self.stderr}")
        return self.processes[0]


def cache_folder() -> Path:
    """Where large downloads are kept between runs."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gpuleak-tests"


def temporary_folder() -> Path:
    """A new folder, which is removed when the current test module is done."""
    folder = tempfile.TemporaryDirectory(prefix="gpuleak-test-")
    unittest.addModuleCleanup(folder.cleanup)
    return Path(folder.name).resolve()


@functools.cache
def build(source: str, *arguments: str | Path, name: str | None = None) -> Path:
    """Compiles tests/programs/SOURCE with debug information. Variants of one source each need a `name`."""
    return simulator.compile_c(BUILD / (name or Path(source).stem), "-g", PROGRAMS / source, *arguments)


def build_with_runtime(source: str, *arguments: str | Path, name: str | None = None) -> Path:
    """As `build`, linked as nvcc does by default."""
    return build(source, *arguments, simulator.static_runtime(), name=name)


def build_with_driver(source: str, *arguments: str | Path, name: str | None = None) -> Path:
    """As `build`, linked to the driver."""
    return build(source, *arguments, simulator.driver(), name=name)


def line_of(source: str | Path, marker: str) -> int:
    """The number of the one line that ends in the comment `marker`. A relative path is in tests/programs."""
    lines = (PROGRAMS / source).read_text(encoding="utf-8").splitlines()
    (number,) = (n for n, line in enumerate(lines, 1) if line.endswith((f"/* {marker} */", f"# {marker}")))
    return number


def environment(changes: Variables = None) -> dict[str, str]:
    """Ours, less any gpuleak setting, with the library preloaded and the simulated driver on the search path."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("GPULEAK_")}
    merged = {**inherited, "LD_PRELOAD": LIBRARY, "LD_LIBRARY_PATH": simulator.driver().parent, **(changes or {})}
    return {name: str(value) for name, value in merged.items() if value is not None}


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def wait_for(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + TIMEOUT_S
    while not condition():
        if time.monotonic() > deadline:
            raise AssertionError("it did not happen in time")
        time.sleep(0.02)


def is_running(pid: int) -> bool:
    """Whether the process exists and is no zombie."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def full_pipe() -> tuple[int, int]:
    """The two ends of a pipe that takes no more."""
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    with contextlib.suppress(BlockingIOError):
        while True:
            os.write(writer, bytes(4096))
    os.set_blocking(writer, True)
    return reader, writer


def as_first_process(command: Command) -> Command:
    """The command as PID 1 of a namespace of its own. Skips the test where that is not allowed."""
    launcher = ["unshare", *(["--map-root-user"] if os.geteuid() else []), "--pid", "--kill-child", "--mount-proc"]
    if not shutil.which("unshare") or subprocess.run([*launcher, "true"], capture_output=True, check=False).returncode:
        raise unittest.SkipTest("cannot make a pid namespace")
    return [*launcher, *command]


def reports_in(folder: Path) -> list[Json]:
    return [json.loads(path.read_bytes()) for path in sorted(folder.glob("*.json"))]


@dataclass
class Running:
    child: subprocess.Popen[bytes]
    folder: Path
    report_folder: Path

    def send_line(self) -> None:
        assert self.child.stdin
        self.child.stdin.write(b"\n")

    def finish(self, timeout: float = TIMEOUT_S) -> Result:
        """Closes stdin and waits for the end."""
        stdout, stderr = (text.decode(errors="replace") for text in self.child.communicate(timeout=timeout))
        return Result(self.child.returncode, stdout, stderr, reports_in(self.report_folder), self.folder)

    def wait_until_ready(self) -> None:
        """Takes the line "ready" from stdout."""
        assert self.child.stdout
        line = self.child.stdout.readline() if select.select([self.child.stdout], [], [], TIMEOUT_S)[0] else None
        if line != b"ready\n":
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.child.pid, signal.SIGKILL)
            said = "nothing in time" if line is None else line
            raise AssertionError(f"the program printed {said!r}, and not that it is ready: {self.finish()}")


@contextlib.contextmanager
def start(command: Command, *, env: Variables = None, folder: Path | None = None) -> Iterator[Running]:
    """Starts a command in `folder`, by default a new one. If it is still running afterwards, its group is killed."""
    folder, variables, pipe = folder or temporary_folder(), environment(env), subprocess.PIPE
    arguments = [str(argument) for argument in command]
    with subprocess.Popen(
        arguments, bufsize=0, cwd=folder, env=variables, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True
    ) as child:
        try:
            yield Running(child, folder, folder / variables.get("GPULEAK_DIR", "gpuleak-out"))
        finally:
            if child.returncode is None:
                os.killpg(child.pid, signal.SIGKILL)


def run(command: Command, *, env: Variables = None, folder: Path | None = None, timeout: float = TIMEOUT_S) -> Result:
    """Runs a command under the library. `env={"LD_PRELOAD": None}` runs it without."""
    with start(command, env=env, folder=folder) as running:
        return running.finish(timeout)


def gpuleak(*arguments: str | int | Path, env: Variables = None, folder: Path | None = None) -> Result:
    """Runs the gpuleak command."""
    return run([GPULEAK, *arguments], env={"LD_PRELOAD": None, **(env or {})}, folder=folder)


def process_in(*arguments: str | int | Path, folder: Path | None = None) -> Json:
    """The only process that `gpuleak report` finds."""
    result = gpuleak("report", "--json", *arguments, folder=folder)
    assert result.status == 0, result.stderr
    processes: list[Json] = json.loads(result.stdout)["processes"]
    (process,) = processes
    return process


def sites_at(process: Json, source: str | Path, marker: str) -> list[Json]:
    """The sites whose stack passes through a marked line."""
    return [site for site in process["sites"] if passes_through(site["stack"], source, marker)]


def passes_through(stack: list[Json], source: str | Path, marker: str) -> bool:
    place = (Path(source).name, line_of(source, marker))
    return any((Path(frame["file"] or "").name, frame["line"]) == place for frame in stack)
