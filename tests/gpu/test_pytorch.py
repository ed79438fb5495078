"""PyTorch on a real card."""

import os
import shutil
import sys
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support import harness
from support.checks import snapshot as snapshot_checks

PROGRAMS = Path(__file__).resolve().parent / "programs"
FRAMEWORK_PROGRAMS = harness.ROOT / "tests" / "frameworks" / "programs"


def run(*arguments, **setting):
    env = {"LD_LIBRARY_PATH": os.environ.get("LD_LIBRARY_PATH"), "PYTHONPATH": harness.PACKAGE_PATH, **setting}
    return harness.run([sys.executable, *arguments], env=env, timeout=120)


def run_each(program, *settings):
    # Built before the threads start, since the harness builds it on first use.
    harness.environment()
    with ThreadPoolExecutor() as pool:
        return list(pool.map(lambda setting: run(PROGRAMS / program, **setting), settings))


@unittest.skipUnless(shutil.which("nvidia-smi"), "needs an NVIDIA GPU")
class RealPyTorch(unittest.TestCase):
    def test_losses_are_bit_identical(self):
        plain, watched = run_each("seeded_training.py", {"LD_PRELOAD": None}, {})
        self.assertEqual((plain.status, len(plain.stdout.split())), (0, 200), plain.stderr)
        self.assertEqual((watched.stdout, watched.process["verdict"]), (plain.stdout, "healthy"))

    def test_first_uses_are_no_leaks_with_or_without_the_preload(self):
        expandable = {"LD_PRELOAD": None, "PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}
        # Expandable segments fill the card before the request fails, so that run would starve the others.
        for result in run_each("first_uses.py", {}, {"LD_PRELOAD": None}) + run_each("first_uses.py", expandable):
            with self.subTest():
                print(result.stderr[result.stderr.rfind("gpuleak: ") :])
                self.assertEqual(result.stdout, "True\n", result.stderr)
                found = (result.process["verdict"], result.process["findings"][0]["line"])
                self.assertEqual(found, ("oom-too-big-request", harness.line_of(PROGRAMS / "first_uses.py", "REQUEST")))

    def test_a_snapshot_agrees_with_pytorchs_own(self):
        snapshot_checks.check(self, sys.executable, {"LD_LIBRARY_PATH": os.environ.get("LD_LIBRARY_PATH")})

    def test_a_gradient_that_is_being_freed_is_left_alone(self):
        for way in ["wait_in_the_destructor", "free_again_and_again"]:
            with self.subTest(way):
                result = run(FRAMEWORK_PROGRAMS / "torch_gradient_freed.py", way)
                self.assertEqual(result.stdout, "unharmed\n", result.stderr)

    def test_gradients_get_their_holder(self):
        for way in ["gradients", "gradients_behind_a_big_heap"]:
            with self.subTest(way):
                sites = run(FRAMEWORK_PROGRAMS / "torch_holders.py", way).process["sites"]
                largest = max((site for site in sites if not site["segment"]), key=lambda site: site["live_bytes"])
                self.assertEqual(largest["held_by"], ["history[*]"])
