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
from support import case_recordings  # noqa: E402
from support.case_labels import Run  # noqa: E402
from support.harness import GPULEAK, MIB, Json, free_port, line_of  # noqa: E402

START_S, REQUEST_S, LEAK_S, STOP_S = 300, 60, 90, 20
COMPARED_REQUESTS, CONCURRENT_REQUESTS, CLIENTS = 20, 128, 8
MOST_SLOWDOWN = 0.01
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
        return self.send(self.server.body(request))

    def send(self, body: Json) -> object:
        url, headers = f"http://127.0.0.1:{self.port}/{self.server.path}", {"Content-Type": "application/json"}
        asked = urllib.request.Request(url, json.dumps(body).encode(), headers)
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

    def seconds_for(self, request: int) -> float:
        began = time.monotonic()
        self.ask(request)
        return time.monotonic() - began

    def ask_at_once(self) -> None:
        with ThreadPoolExecutor(CLIENTS) as pool:
            list(pool.map(self.ask, range(CONCURRENT_REQUESTS)))

    def gpuleak(self, *arguments: str | int) -> str:
        variables = {**os.environ, "GPULEAK_DIR": str(self.folder)}
        return subprocess.check_output([GPULEAK, *map(str, arguments)], env=variables, text=True, timeout=REQUEST_S)

    def process(self, *which: int) -> Json:
        return busiest_process(self.gpuleak("report", "--json", *which))


def timed_in_turns(watched: Running, plain: Running, requests: int) -> Iterator[list[float]]:
    """How long each took for each request. They take turns, so that a drift of the machine's speed cancels."""
    for request in range(requests):
        order = -1 if request % 2 else 1
        yield [running.seconds_for(request) for running in [watched, plain][::order]][::order]


def slowdown_of(pairs: list[list[float]]) -> tuple[float, float]:
    """The excess of the total time, and its standard error."""
    plain_s, excess_s = statistics.mean(plain for _, plain in pairs), [watched - plain for watched, plain in pairs]
    return statistics.mean(excess_s) / plain_s, statistics.stdev(excess_s) / len(pairs) ** 0.5 / plain_s


@dataclass
class Checks:
    server: Server
    logs: Path
    requests: int
    saved: Path | None

    def save(self, running: Running, *truths: Json) -> None:
        if self.saved:
            export = [str(GPULEAK), "export", "--format", "recording", running.process()["recording"]]
            case = Run(self.server.leak_source, running.folder.name)
            case_recordings.save(case, subprocess.check_output(export), ROOT, list(truths), self.saved)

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
        # The plain server first fills the compiler's cache, since a log counts the compiler's memory as the model's.
        with self.start("plain", self.server.command, is_watched=False) as plain, contextlib.ExitStack() as stack:
            expect(plain.comes_up(), "it does not start without gpuleak")
            watched = stack.enter_context(self.start("watched", self.server.command))
            expect(watched.comes_up(), "it does not start under gpuleak")
            outputs = plain.outputs()
            expect(watched.outputs() == outputs, "its outputs differ under gpuleak")
            yield f"the same outputs, {len(set(map(str, outputs)))} of them distinct"
            # The same requests are sent twice. The first time is not judged, since a server compiles kernels for them.
            for period in "at first", "then":
                slowdown, error = slowdown_of(pairs := list(timed_in_turns(watched, plain, self.requests)))
                yield f"{period}, {len(pairs)} requests take {slowdown:+.1%} longer, standard error {error:.1%}"
                (watched.folder / f"{period}.times").write_text(json.dumps(pairs))
            yield from self.attached(plain, outputs)
            watched.ask_at_once()
            if self.server.largest_body:
                watched.send(self.server.largest_body)
            serving = watched.process(watched.child.pid)
        logged, own = self.server.sizes_in_log(watched.log()), self.server.sizes(serving)
        self.save(watched, logged)
        for purpose, (size, _) in logged.items():
            yield f"{purpose}: {own[purpose] / MIB:.0f} MiB, and {size / MIB:.0f} MiB by its log"
        expect("gpuleak: LEAK" not in watched.log(), "it printed LEAK")
        expect((verdict := watched.process()["verdict"]) == "healthy", f"its verdict is {verdict}")
        yield "healthy from start to stop"
        expect(not (wrong := self.server.disagreements(serving, logged)), f"its log disagrees on {', '.join(wrong)}")
        expect(error <= MOST_SLOWDOWN, "the times vary too much to tell its cost")
        expect(slowdown <= MOST_SLOWDOWN, "it is too slow under gpuleak")

    def attached(self, plain: Running, outputs: list[object]) -> Iterator[str]:
        began = time.monotonic()
        (plain.folder / "attach").write_text(plain.gpuleak("attach", plain.child.pid))
        seconds = time.monotonic() - began
        expect(plain.outputs() == outputs, "its outputs differ after attaching")
        plain.gpuleak("detach", plain.child.pid)
        expect(plain.outputs() == outputs, "its outputs differ after detaching")
        yield f"the same outputs after attaching, which took {seconds:.1f} s, and after detaching"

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
        self.save(running)
        expect(f"{source.name}:{line_of(source, 'LEAK')} " in warning, "the warning lacks the leak's line")
        yield f"a planted leak is announced with its line:{warning.splitlines()[0]}"

    def too_large(self) -> Iterator[str]:
        def command(*fix: str) -> Command:
            return lambda port: [*self.server.command(port), *self.server.too_large, *fix]

        with self.start("too-large", command()) as running:
            expect(not running.comes_up(), "the setting is not too large for this card")
        self.save(running)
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
    parser.add_argument("--requests", type=int, default=500, help="how many to time, twice over")
    parser.add_argument("--large", action="store_true", help="serve Llamas of about 7 billion parameters")
    parser.add_argument("--logs", type=Path, help="a new folder for each start's output and recordings")
    parser.add_argument("--save", type=Path, help="a folder for small recordings, such as tests/gpu/server_recordings")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in SERVERS]:
        parser.error(f"no server named {unknown[0]}; choose from {', '.join(SERVERS)}")
    logs, passed = (options.logs or Path(tempfile.mkdtemp(prefix="servers-"))).resolve(), []
    # The servers are in sessions of their own, and would outlive a plain end of this process.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("stopped"))
    print(f"The output is in {logs}", flush=True)
    for name in options.names or SERVERS:
        (logs / name).mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as model_folder:
            server = SERVERS[name](Path(model_folder), options.large)
            own = Checks(server, logs / name, options.requests, options.save)
            checks = [own.healthy, own.leaking, own.too_large]
            passed += [passes(name, check()) for check in checks if options.check in (None, check.__name__)]
    print(f"{sum(passed)} passed, {passed.count(False)} failed")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
