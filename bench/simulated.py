"""The benchmarks that need no GPU."""

from __future__ import annotations

import importlib
import os
import shutil
import subprocess
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

from rounds import PROGRAMS, Arm, added, alternate, build, environment, ratios, spread
from support import attaching, harness, simulator
from support.harness import GPULEAK, MIB


def both_arms(program: Path, folder: Path, driver: Path) -> list[Arm]:
    return [Arm([program], environment(watched, folder, driver)) for watched in (False, True)]


def measured(command: harness.Command, env: Mapping[str, str] | None = None) -> tuple[float, float]:
    """Its seconds, and its peak memory in MiB."""
    began, quiet = time.monotonic(), subprocess.DEVNULL
    child = subprocess.Popen([str(part) for part in command], env=env, stdout=quiet, stderr=quiet)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise RuntimeError(f"{command} ended with wait status {status}")
    return time.monotonic() - began, usage.ru_maxrss / 1024


def allocation(folder: Path, core: int) -> Iterator[str]:
    arms = both_arms(build("calls.c", simulator.driver()), folder, simulator.driver())
    requests = ["allocate", "backtrace", "launch", "upload"]
    (plain, watched), (backtrace, _), launches, uploads = alternate(arms, requests, 101, core)
    cost = added(watched, plain)
    yield f"cuMemAlloc and its free, 40 frames, 64 stacks: {spread(cost, ' ns')} added"
    yield f"  one backtrace(): {spread(backtrace, ' ns', 4)}; ratio {spread(ratios(cost, backtrace))}"
    yield f"a kernel launch: {spread(added(launches[1], launches[0]), ' ns')} added"
    yield f"a copy of 64 bytes to the card, and a launch: {spread(added(uploads[1], uploads[0]), ' ns')} added"


def known_stacks(folder: Path, core: int) -> Iterator[str]:
    """What recognising a stack saves over unwinding it. One process first fills the table of known stacks."""
    program = build("calls.c", simulator.driver())
    arms = [*both_arms(program, folder, simulator.driver())]
    arms.append(Arm([program, "fill"], arms[1].env))
    ((plain, known, unwound),) = alternate(arms, ["allocate"], 101, core)
    yield f"cuMemAlloc and its free, 40 frames: {spread(added(known, plain), ' ns')} added at a known stack"
    yield f"  {spread(added(unwound, plain), ' ns', 4)} at one that is unwound each time"


def old_frameworks(folder: Path, core: int) -> Iterator[str]:
    """Those that `scripts/test frameworks` installs."""
    for work, name in {"cupy": "CuPy", "mxnet": "MxNet19", "tensorflow": "TensorFlow", "theano": "Theano"}.items():
        case = getattr(importlib.import_module(f"test_{work}"), name)
        case.setUpClass()
        command = [case.environment.python, "-s", PROGRAMS / "work.py", work]
        arms = [
            Arm(command, environment(watched, folder, case.stub_folder / "libcuda.so.1")) for watched in (False, True)
        ]
        ((plain, watched),) = alternate(arms, [f"{work} 30"], 21, core)
        yield f"{work} array: {spread(plain, ' ns', 5)}; gpuleak adds {spread(added(watched, plain), ' ns', 4)}"


def start_up(folder: Path, core: int) -> Iterator[str]:
    arms = [
        Arm([build("spawn.c"), *variables], environment(False, folder))
        for variables in ([], [f"LD_PRELOAD={harness.LIBRARY}"])
    ]
    ((plain, watched),) = alternate(arms, [""], 101, core)
    yield f"start-up without CUDA: {spread([ns / 1e6 for ns in added(watched, plain)], ' ms')} added"


def fit_files(folder: Path, _core: int) -> Iterator[str]:
    """What the copies of `gpuleak fit` cost a program that scans, reads or unpacks a data set."""
    for number in range(20_000):
        (folder / "data" / str(number % 100)).mkdir(parents=True, exist_ok=True)
        (folder / "data" / str(number % 100) / f"{number}.jpg").write_bytes(bytes(1000))
    scripts = {"listed": "find data -size +0", "read": "cat data/*/*", "copied": "cp -r data copy", "none": "true"}
    seconds = {}
    for name, script in scripts.items():
        command = ["sh", "-c", f"cd {folder} && {script}"]
        in_trial = measured(["sh", "-c", '"$@"; [ $? = 2 ]', "sh", GPULEAK, "fit", *command])[0]
        seconds[name] = in_trial - measured(command)[0]
    yield f"gpuleak fit, start and end: {seconds.pop('none') * 1000:.0f} ms"
    yield from (
        f"  each of 20,000 files {name}: {added / 20_000 * 1e6:.0f} us added" for name, added in seconds.items()
    )


def at_the_end(folder: Path, watched: bool, *arguments: int) -> dict[str, float]:
    """The MiB that many_sites has mapped when its work is done, and the seconds that it then takes to end."""
    command = [str(part) for part in (harness.build_with_driver("many_sites.c"), *arguments, "wait")]
    pipe, env = subprocess.PIPE, environment(watched, folder, simulator.driver())
    with subprocess.Popen(command, env=env, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL) as child:
        assert child.stdout
        child.stdout.readline()
        status = dict(line.split(":", 1) for line in Path(f"/proc/{child.pid}/status").read_text().splitlines())
        began = time.monotonic()
        child.communicate()
    figures = {name: int(status[name].split()[0]) / 1024 for name in ("VmHWM", "RssAnon")}
    sizes = [path.stat().st_size for path in folder.glob(f"*-{child.pid}.gpuleak")]
    return {**figures, "file": sum(sizes) / MIB, "ending": time.monotonic() - began}


def long_run(folder: Path, _core: int) -> Iterator[str]:
    """From 1,000 sites."""
    for allocations in (10**7, 10**8):
        figures = at_the_end(folder, True, 1000, allocations, 1000)
        yield f"{allocations:,} allocations: memory {figures['VmHWM']:.2f} MiB, file {figures['file']:.2f} MiB"


def large_run(folder: Path, _core: int) -> Iterator[str]:
    plain, watched = (at_the_end(folder, watched, 100_000, 10**6, 10**6) for watched in (False, True))
    resident, private = (watched[name] - plain[name] for name in ("VmHWM", "RssAnon"))
    yield f"1,000,000 blocks, 100,000 sites: {resident:.0f} MiB added at most, {private:.0f} MiB besides the file"
    yield f"  file {watched['file']:.0f} MiB; report at exit {watched['ending'] - plain['ending']:.2f} s"
    for options in ([], ["--json"]):
        seconds, peak = measured([GPULEAK, "report", *options, folder])
        yield f"  {' '.join(['gpuleak report', *options])}: {seconds:.2f} s, {peak:.0f} MiB"


def commands(folder: Path, _core: int) -> Iterator[str]:
    """Each command that reads recordings, on a small one and on a large one."""
    for sites in (100, 100_000):
        run, out = folder / str(sites), folder / "out"
        at_the_end(run, True, sites, sites * 10, sites)
        exports = [["export", "--format", name, "-o", out] for name in ("prometheus", "pprof", "recording")]
        kinds: list[harness.Command] = [["report"], ["report", "--json"], ["report", "--html", out], ["ls"], *exports]
        kinds += [["diff", run], ["check"], ["check", "--baseline", run]]
        yield f"{sites:,} sites"
        for kind in kinds:
            # `check` ends with 23 for a leak.
            command = ["sh", "-c", '"$@"; [ $? != 2 ]', "sh", GPULEAK, *kind, run]
            name = " ".join(part for part in kind if isinstance(part, str) and part != "-o")
            yield f"  {name}: {spread([measured(command)[0] for _ in range(5)], ' s')}"


def attach(_folder: Path, _core: int) -> Iterator[str]:
    """A PyTorch job whose steps take a few milliseconds, so that its longest one shows the pause."""
    case = importlib.import_module("test_pytorch").PyTorch2
    case.setUpClass()
    program = [
        case.environment.python,
        harness.ROOT / "tests/frameworks/programs/torch_attached_training.py",
        "healthy",
    ]
    for objects in (0, 2 * 10**6):
        seconds, pauses = [], []
        for _ in range(5):
            with attaching.unwatched(program, {"LD_LIBRARY_PATH": case.stub_folder}) as running:
                attaching.tell(running, f"heap = [{{'key': [n]}} for n in range({objects})]; import gc; gc.collect()")
                attaching.tell(running, "longest = 0")
                began = time.monotonic()
                attaching.command("attach", running)
                seconds.append(time.monotonic() - began)
                pauses.append(float(running.finish().stdout) * 1000)
        yield f"with {objects:,} more dictionaries: {spread(seconds, ' s')}; longest step {spread(pauses, ' ms')}"


def python_api(folder: Path, _core: int) -> Iterator[str]:
    """In a PyTorch program, small and large. Also the report at its exit, and the pytest plugin."""
    case = importlib.import_module("test_pytorch").PyTorch2
    case.setUpClass()
    python, driver = case.environment.python, case.stub_folder / "libcuda.so.1"
    package = {"PYTHONPATH": str(harness.ROOT / "python"), "PATH": f"{GPULEAK.parent}:{os.environ['PATH']}"}
    plain, watched = (environment(is_watched, folder, driver) | package for is_watched in (False, True))
    for sizes in (100, 1000, 0), (10_000, 200_000, 2_000_000):
        command = [str(part) for part in (python, PROGRAMS / "api.py", *sizes)]
        *lines, ended = subprocess.check_output(command, env=watched, stderr=subprocess.DEVNULL, text=True).splitlines()
        lines.append(f"its exit, Python's own included: {time.monotonic() - float(ended):.2f} s")
        yield "{:,} sites, {:,} live tensors, {:,} dictionaries".format(*sizes)
        yield from (f"  {line}" for line in lines)
    test = "def test_{}():\n    torch.ones(8, device='cuda')\n"
    for tests in 1, 2000:
        (folder / "test_many.py").write_text("import torch\n" + "".join(map(test.format, range(tests))))
        pytest: harness.Command = [python, "-m", "pytest", "-p", "gpuleak.pytest_plugin", folder / "test_many.py"]
        times = [[measured([*pytest, *flag], plain)[0] for flag in (["--gpuleak"], [])] for _ in range(5)]
        yield f"pytest --gpuleak, {tests:,} tests: {spread([one - other for one, other in times], ' s')} added"


def large_job(folder: Path, _core: int) -> Iterator[str]:
    at_the_end(folder, True, 2000, 20_000, 2000)
    (first,) = folder.glob("*.gpuleak")
    for number in range(1, 1024):
        shutil.copy(first, folder / f"{number}.gpuleak")
    os.sync()
    for options in ([], ["--json"]):
        seconds, peak = measured([GPULEAK, "report", *options, folder])
        yield f"1,024 recordings of 2,000 sites, {' '.join(['report', *options])}: {seconds:.1f} s, {peak:.0f} MiB"
