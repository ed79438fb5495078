"""Measures `gpuleak fit` on a real GPU, for docs/fit.md. Under ballast, the card must be otherwise idle."""

from __future__ import annotations

import argparse
import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "tests"), str(ROOT / "bench")]

import fit_trials  # noqa: E402
from support.harness import MIB, Json  # noqa: E402

CAP_BYTES = 1500 * MIB
# The card also has to hold a context, kernels and libraries' own blocks.
BALLAST_LEAVES_BYTES = CAP_BYTES + 800 * MIB
# Each batch is well above what fits.
JOBS: dict[str, Json] = {
    "mlp": {"model": "mlp", "batch": 32768},
    "resnet": {"model": "resnet", "batch": 40},
    "vit": {"model": "vit", "batch": 64},
    "unet": {"model": "unet", "batch": 160},
    "lstm": {"model": "lstm", "batch": 400},
    # Here the batch equals the width, so no shape tells them apart.
    "lstm-256": {"model": "lstm", "batch": 256},
    "gpt2": {"model": "gpt2", "batch": 32},
    "t5": {"model": "t5", "batch": 32},
    "lora": {"model": "lora", "batch": 64},
    "varying": {"model": "varying", "batch": 96},
    "accumulation": {"model": "transformer", "batch": 96, "accumulation": 3},
    "inference": {"model": "transformer", "batch": 192, "loop": "infer"},
    "trainer": {"model": "gpt2", "batch": 32, "loop": "trainer"},
    "lightning": {"model": "transformer", "batch": 96, "loop": "lightning"},
    "compile": {"model": "convnet", "batch": 1024, "loop": "compile"},
}
BALLAST = f"""
import torch
held = torch.empty(torch.cuda.mem_get_info()[0] - {BALLAST_LEAVES_BYTES}, dtype=torch.uint8, device="cuda")
print(torch.cuda.device_memory_used(0), flush=True)
open(0).read()
"""


@contextlib.contextmanager
def ballast() -> Iterator[str]:
    """Fills the card. Gives the file by which jobs take turns in the room that is left."""
    command = [sys.executable, "-c", BALLAST]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout
        with tempfile.NamedTemporaryFile(buffering=0) as turns:
            turns.write(holder.stdout.readline())
            yield turns.name


def run_once(job: Json) -> tuple[int, float]:
    """The true peak, and how long a run takes."""
    began = time.monotonic()
    with fit_trials.Reruns(sys.executable, os.environ) as reruns:
        return reruns.peak_bytes(job) or 0, time.monotonic() - began


def measure(name: str, job: Json, true_bytes: int, run_seconds: float) -> bool:
    """Prints a row, and says whether it meets the targets."""
    limit = "cap" if "cap_bytes" in job else "ballast"
    try:
        with fit_trials.Reruns(sys.executable, os.environ) as reruns:
            trial = fit_trials.check(fit_trials.ask(sys.executable, os.environ, job), job, reruns, true_bytes)
    except (RuntimeError, subprocess.SubprocessError) as error:
        print(f"FAIL {name}, {limit}: {error}", flush=True)
        return False
    errors = [f"{it['kind']} {it['peak_bytes'] / peak - 1:+.0%}" for it, peak in trial.applied if peak]
    cells = [name, limit, f"{(trial.fit['needs_bytes'] or 0) / max(true_bytes, 1) - 1:+.1%}", job["batch"]]
    cells += [trial.fit["fits_batch"], trial.largest_batch, ", ".join(errors), f"{trial.recording_bytes / MIB:.1f}"]
    seconds = [trial.seconds, run_seconds * (job["batch"] - 1).bit_length()]
    # Under ballast, most of the time is spent waiting for the card.
    cells += [f"{each:.0f}" if limit == "cap" else "" for each in seconds]
    mistakes = [f"FAIL {name}, {limit}: {mistake}" for mistake in trial.mistakes()]
    print("\n".join([f"| {' | '.join(map(str, cells))} |", *mistakes]), flush=True)
    return not mistakes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"run only these: {', '.join(JOBS)}")
    parser.add_argument("--limit", choices=["cap", "ballast"], help="run only under this one")
    parser.add_argument("--jobs", type=int, default=7, help="how many start at once")
    parser.add_argument("--no-build", action="store_true", help="use target/release as it is")
    parser.add_argument("--no-cudnn", action="store_true", help="for the simulated driver, which has none")
    options = parser.parse_args()
    names = options.names or [*JOBS]
    if unknown := [name for name in names if name not in JOBS]:
        parser.error(f"no job named {unknown[0]}; choose from {', '.join(JOBS)}")
    jobs = {name: {**JOBS[name], "cudnn": not options.no_cudnn} for name in names}
    if not options.no_build:
        subprocess.run(["cargo", "build", "--release"], cwd=ROOT, check=True)

    print("| Job | Limit | Error of the need | Batch | Named | Largest | Errors of remedies", end="")
    print(" | MiB | fit, s | Bisecting, s |")
    print("|---" * 10 + "|")
    passed: list[bool] = []
    with ThreadPoolExecutor(options.jobs) as pool:
        truths = dict(zip(names, pool.map(run_once, jobs.values())))
        if options.limit != "ballast":
            passed += pool.map(lambda name: measure(name, {**jobs[name], "cap_bytes": CAP_BYTES}, *truths[name]), names)
        if options.limit != "cap":
            with ballast() as turns:
                passed += pool.map(lambda name: measure(name, {**jobs[name], "turns": turns}, *truths[name]), names)
    print(f"{sum(passed)} passed, {passed.count(False)} failed")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
