"""Measures `gpuleak fit --vary` on other projects' scripts, beside a bisection by reruns. The card must be idle."""

from __future__ import annotations

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "tests"), str(ROOT / "bench")]

from fit_trials import bisect, busiest_process  # noqa: E402
from support.harness import GPULEAK, MIB  # noqa: E402
from vary_settings import SETTINGS, Setting  # noqa: E402

PROGRAMS = Path(__file__).resolve().parent / "programs"
CAP_BYTES = 4096 * MIB
LEAST_SHARE = 0.9
OUT_OF_MEMORY = re.compile("out of memory|RESOURCE_EXHAUSTED|ALLOC_FAILED", re.IGNORECASE)


@dataclass
class Job:
    setting: Setting
    projects: Path
    inputs: Path
    environment: dict[str, str]
    log: Path
    timeout_s: int

    def run(self, value: int, *launcher: str | Path) -> subprocess.CompletedProcess[str]:
        """Each run has a new folder, so that it finds no earlier run's output."""
        command, began = [*launcher, sys.executable, *self.setting.arguments(self.projects, value)], time.monotonic()
        with tempfile.TemporaryDirectory() as folder:
            # nanoGPT reads this file from the working folder.
            for path in (*self.inputs.iterdir(), self.projects / "nanoGPT" / "configurator.py"):
                Path(folder, path.name).symlink_to(path)
            places = {"HF_HOME": f"{folder}/huggingface", "GPULEAK_DIR": str(self.log.with_suffix(""))}
            environment = {**self.environment, **places}
            ran = subprocess.run(
                command, cwd=folder, env=environment, capture_output=True, text=True, timeout=self.timeout_s
            )
        with self.log.open("a") as log:
            ending = f"exit status {ran.returncode}, after {time.monotonic() - began:.0f} s"
            print("$", *command, f"\n{ran.stdout}{ran.stderr}{ending}", file=log)
        return ran

    def runs(self, value: int) -> bool:
        ran = self.run(value)
        if ran.returncode and not OUT_OF_MEMORY.search(ran.stderr):
            raise RuntimeError(f"{value} fails, and not for memory: {ran.stderr[-300:]}")
        return not ran.returncode

    def named_value(self) -> tuple[int, int]:
        """The value that `fit` names, or 0, and how many runs it made."""
        ran = self.run(self.setting.given, GPULEAK, "fit", "--json", "--vary", self.setting.name, "--")
        if ran.returncode != 23:
            raise RuntimeError(f"fit exits with {ran.returncode}: {ran.stderr[-300:]}")
        fit = busiest_process(ran.stdout)["fit"]
        return fit["fits_value"] or 0, fit["runs"]

    def largest_value(self) -> int:
        """Bisects to within 2%, as someone would who has just seen the given value fail."""
        unit = self.setting.unit
        return unit * bisect(lambda units: self.runs(units * unit), 0, self.setting.given // unit, percent=2)


def measure(name: str, job: Job) -> bool:
    """Prints a row, and says whether the named value runs and is large enough."""
    try:
        began = time.monotonic()
        named, runs = job.named_value()
        answered = time.monotonic()
        largest = job.largest_value()
        seconds = (answered - began, time.monotonic() - answered)
        is_running = named > 0 and (named == largest or job.runs(named))
    except (RuntimeError, subprocess.SubprocessError) as error:
        print(f"FAIL {name}: {error}", flush=True)
        return False
    cells = [name, job.setting.given, named, largest, runs, *(f"{each:.0f}" for each in seconds)]
    mistake = "does not run" if not is_running else "is too small" if named < LEAST_SHARE * largest else ""
    print(f"| {' | '.join(map(str, cells))} |" + (f"\nFAIL {name}: {named} {mistake}" if mistake else ""), flush=True)
    return not mistake


def caps() -> dict[str, str]:
    query = ["nvidia-smi", "--id=0", "--query-gpu=memory.total", "--format=csv,noheader,nounits"]
    share = f"{CAP_BYTES / (int(subprocess.check_output(query)) * MIB):.4f}"
    return {"PYTORCH_CUDA_ALLOC_CONF": f"per_process_memory_fraction:{share}", "XLA_CLIENT_MEM_FRACTION": share}


def common_environment() -> dict[str, str]:
    path = os.pathsep.join([str(ROOT / "tests"), str(PROGRAMS), *filter(None, [os.environ.get("PYTHONPATH")])])
    return {**os.environ, "PYTHONPATH": path, "HF_HUB_OFFLINE": "1"}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("projects", type=Path, help="holds nanoGPT, pytorch-image-models, diffusers and flax")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"run only these: {', '.join(SETTINGS)}")
    parser.add_argument("--jobs", type=int, default=13, help="how many of the capped ones run at once")
    parser.add_argument("--logs", type=Path, help="a folder for each setting's output and recording")
    parser.add_argument("--timeout", type=int, default=400, help="seconds for one run, or for one answer of fit")
    options = parser.parse_args()
    names = options.names or [*SETTINGS]
    if unknown := [name for name in names if name not in SETTINGS]:
        parser.error(f"no setting named {unknown[0]}; choose from {', '.join(SETTINGS)}")
    logs = (options.logs or Path(tempfile.mkdtemp(prefix="vary-"))).resolve()
    logs.mkdir(parents=True, exist_ok=True)
    print(f"The output is in {logs}\n| Setting | Given | Named | Largest | Runs | fit, s | Bisecting, s |")
    print("|---" * 7 + "|", flush=True)

    with tempfile.TemporaryDirectory() as inputs:
        subprocess.run([sys.executable, PROGRAMS / "vary_inputs.py"], cwd=inputs, env=common_environment(), check=True)

        def measure_under(limits: dict[str, str], name: str) -> bool:
            environment = {**common_environment(), **limits}
            places = (options.projects.resolve(), Path(inputs))
            return measure(name, Job(SETTINGS[name], *places, environment, logs / f"{name}.log", options.timeout))

        alone = [name for name in names if SETTINGS[name].has_whole_card]
        capped = [name for name in names if name not in alone]
        limits = {**caps(), "OMP_NUM_THREADS": "2"}
        with ThreadPoolExecutor(options.jobs) as pool:
            passed = list(pool.map(lambda name: measure_under(limits, name), capped))
        passed += [measure_under({}, name) for name in alone]
    print(f"{sum(passed)} passed, {passed.count(False)} failed")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
