"""Runs the inference servers with and without gpuleak, for docs/serving.md. The card must be idle."""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "tests"), str(ROOT / "bench")]

from fit_trials import busiest_process  # noqa: E402
from servers import SERVERS, Server, environment  # noqa: E402
from support.harness import GPULEAK, MIB, Json, free_port, line_of  # noqa: E402

START_S, REQUEST_S, LEAK_S, STOP_S = 300, 60, 90, 20
COMPARED_REQUESTS, REQUESTS_IN_A_ROUND, CLIENTS = 20, 64, 8
MOST_SLOWDOWN, MOST_ERROR = 0.01, 0.02
Command = Callable[[int], list[str | Path]]


class Mistake(Exception):
    pass


def expect(is_true: object, otherwise: str) -> None:
    if not is_true:
        raise Mistake(otherwise)


@dataclass
class Running:
    server: Server
    child: subprocess.Popen[bytes]
    port: int
    folder: Path

    def log(self) -> str:
        return (self.folder / "log").read_text(errors="replace")

    def ask(self, request: int) -> object:
        body, headers = json.dumps(self.server.body(request)).encode(), {"Content-Type": "application/json"}
        asked = urllib.request.Request(f"http://127.0.0.1:{self.port}/{self.server.path}", body, headers)
        with urllib.request.urlopen(asked, timeout=REQUEST_S) as answer:
            return self.server.output(json.load(answer))

    def answers(self, request: int) -> bool:
        try:
            self.ask(request)
        except TimeoutError:
            raise Mistake("a request gets no answer") from None
        except OSError:
            time.sleep(0.1)
            return False
        return True

    def comes_up(self) -> bool:
        deadline = time.monotonic() + START_S
        while self.child.poll() is None and time.monotonic() < deadline:
            if self.answers(0):
                return True
        return False

    def outputs(self) -> list[object]:
        """One request at a time, since how requests are batched changes the rounding."""
        return [self.ask(request) for request in range(COMPARED_REQUESTS)]

    def time_round(self) -> float:
        began = time.monotonic()
        with ThreadPoolExecutor(CLIENTS) as pool:
            list(pool.map(self.ask, range(REQUESTS_IN_A_ROUND)))
        return time.monotonic() - began

    def gpuleak(self, *arguments: str | int) -> str:
        variables = {**os.environ, "GPULEAK_DIR": str(self.folder)}
        return subprocess.check_output([GPULEAK, *map(str, arguments)], env=variables, text=True, timeout=REQUEST_S)

    def process(self, *which: int) -> Json:
        return busiest_process(self.gpuleak("report", "--json", *which))


@dataclass
class Checks:
    server: Server
    logs: Path
    rounds: int

    @contextlib.contextmanager
    def start(self, name: str, command: Command, is_watched: bool = True) -> Iterator[Running]:
        """Stops it as a supervisor would. Its log and its recordings stay in a folder of that name."""
        folder = self.logs / name
        folder.mkdir()
        port, variables = free_port(), {**environment(), "GPULEAK_DIR": str(folder)}
        words = [*([str(GPULEAK), "run", "--"] if is_watched else []), *map(str, command(port))]
        with (folder / "log").open("w") as log:
            child = subprocess.Popen(
                words, env=variables, stdin=subprocess.PIPE, stdout=log, stderr=log, start_new_session=True
            )
        try:
            yield Running(self.server, child, port, folder)
        finally:
            child.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.communicate(timeout=STOP_S)
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)

    def healthy(self) -> Iterator[str]:
        with self.start("watched", self.server.command) as watched:
            expect(watched.comes_up(), "it does not start under gpuleak")
            with self.start("plain", self.server.command, is_watched=False) as plain:
                expect(plain.comes_up(), "it does not start without gpuleak")
                outputs = plain.outputs()
                expect(watched.outputs() == outputs, "its outputs differ under gpuleak")
                yield f"the same outputs, {len(set(map(str, outputs)))} of them distinct"
                # The two take turns, so that a drift of the machine's speed cancels.
                ratios = [watched.time_round() / plain.time_round() for _ in range(self.rounds + 1)][1:]
                slowdown, error = statistics.median(ratios) - 1, statistics.stdev(ratios) / len(ratios) ** 0.5
                yield f"requests take {slowdown:+.1%} longer, with a standard error of {error:.1%}"
                yield from self.attached(plain, outputs)
            yield from self.against_log(watched)
        expect("gpuleak: LEAK" not in watched.log(), "it printed LEAK")
        expect((verdict := watched.process()["verdict"]) == "healthy", f"its verdict is {verdict}")
        yield "healthy from start to stop"
        expect(slowdown <= MOST_SLOWDOWN, "it is too slow under gpuleak")

    def attached(self, plain: Running, outputs: list[object]) -> Iterator[str]:
        began = time.monotonic()
        (plain.folder / "attach").write_text(plain.gpuleak("attach", plain.child.pid))
        seconds = time.monotonic() - began
        expect(plain.outputs() == outputs, "its outputs differ after attaching")
        plain.gpuleak("detach", plain.child.pid)
        expect(plain.outputs() == outputs, "its outputs differ after detaching")
        yield f"the same outputs after attaching, which took {seconds:.1f} s, and after detaching"

    def against_log(self, watched: Running) -> Iterator[str]:
        device = watched.process(watched.child.pid)["devices"][0]
        purposes = {share["purpose"]: share["bytes"] for share in device["by_purpose"]}
        for purpose, (pattern, unit) in self.server.logged.items():
            own, logged = purposes.get(purpose, 0), float(re.findall(pattern, watched.log())[-1]) * unit
            yield f"{purpose}: {own / MIB:.0f} MiB, and {logged / MIB:.0f} MiB by its log"
            expect(abs(own / logged - 1) <= MOST_ERROR, f"{purpose} disagrees with its log")

    def leaking(self) -> Iterator[str]:
        source = self.server.leak_source
        with self.start("leaking", self.server.leaking_command) as running:
            deadline, request = time.monotonic() + START_S, 0
            while "gpuleak: LEAK" not in running.log() and running.child.poll() is None and time.monotonic() < deadline:
                if running.answers(request):
                    deadline, request = min(deadline, time.monotonic() + LEAK_S), request + 1
            expect("gpuleak: LEAK" in running.log() and running.child.poll() is None, "no warning came while it ran")
            time.sleep(1)
            warning = running.log().partition("gpuleak: LEAK")[2]
        expect(f"{source.name}:{line_of(source, 'LEAK')} " in warning, "the warning lacks the leak's line")
        yield f"a planted leak is announced with its line:{warning.splitlines()[0]}"

    def too_large(self) -> Iterator[str]:
        def command(*fix: str) -> Command:
            return lambda port: [*self.server.command(port), *self.server.too_large, *fix]

        with self.start("too-large", command()) as running:
            expect(not running.comes_up(), "the setting is not too large for this card")
        advice = re.search(r"Fix: (.*?)(\n\s*Or: |\n\n)", running.log(), re.DOTALL)
        settings = re.findall(r"(?:Use|Raise) (\S+)(?: to)? ([\d.]+\w*?)\b(?!\.\d)", advice[1] if advice else "")
        fix = [word for setting in settings for word in setting]
        expect(fix, "no setting with a value was printed")
        with self.start("fixed", command(*fix)) as running:
            expect(running.comes_up() and running.outputs(), f"{' '.join(fix)} does not work")
        yield f"{' '.join(self.server.too_large)} gets the fix {' '.join(fix)}, which works"


def passes(name: str, check: Iterator[str]) -> bool:
    try:
        for result in check:
            print(f"{name}: {result}", flush=True)
    except (Mistake, OSError, subprocess.SubprocessError) as error:
        print(f"FAIL {name}: {error}", flush=True)
        return False
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"run only these: {', '.join(SERVERS)}")
    parser.add_argument("--check", choices=["healthy", "leaking", "too_large"], help="make only this one")
    parser.add_argument("--rounds", type=int, default=20, help="of requests, for the throughput")
    parser.add_argument("--logs", type=Path, help="a new folder for each start's output and recordings")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in SERVERS]:
        parser.error(f"no server named {unknown[0]}; choose from {', '.join(SERVERS)}")
    logs, passed = (options.logs or Path(tempfile.mkdtemp(prefix="servers-"))).resolve(), []
    print(f"The output is in {logs}", flush=True)
    for name in options.names or SERVERS:
        (logs / name).mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as model_folder:
            own = Checks(SERVERS[name](Path(model_folder)), logs / name, options.rounds)
            checks = [own.healthy, own.leaking, own.too_large]
            passed += [passes(name, check()) for check in checks if options.check in (None, check.__name__)]
    print(f"{sum(passed)} passed, {passed.count(False)} failed")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
