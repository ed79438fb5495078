"""`gpuleak fit` names a batch that runs and is at least 85% of the largest, and leaves a trainer's output alone."""

import json
import os
import shutil
import sys
import unittest
from pathlib import Path

from support import harness
from support.case_labels import CASES, labels
from support.checks.fit import state_of

REAL_DRIVER = {"LD_PRELOAD": None, "LD_LIBRARY_PATH": os.environ.get("LD_LIBRARY_PATH")}
TIMEOUT_S = 300


def runs(case, batch):
    result = harness.run([sys.executable, case], env={**REAL_DRIVER, "BATCH": str(batch)}, timeout=TIMEOUT_S)
    assert result.status == 0 or "out of memory" in result.stderr, result.stderr
    return result.status == 0


@unittest.skipUnless(shutil.which("nvidia-smi"), "needs an NVIDIA GPU")
class Fit(unittest.TestCase):
    def test_the_cases(self):
        batches = [(case, int(batch)) for case in CASES.glob("*.py") for batch in labels(case, "batch")]
        self.assertGreaterEqual(len(batches), 2)
        for case, batch in batches:
            with self.subTest(case.name):
                command = [harness.GPULEAK, "fit", "--json", sys.executable, case]
                result = harness.run(command, env=REAL_DRIVER, timeout=TIMEOUT_S)
                self.assertEqual(result.status, 23, result.stderr)
                fit = json.loads(result.stdout)["processes"][0]["fit"]
                self.assertEqual(fit["batch"], batch)
                named = fit["fits_batch"]
                self.assertEqual([runs(case, named), runs(case, named * 100 // 85 + 1)], [True, False])

    def check_late_failure(self, name, kind):
        """The case fails long after its third step, and `fit` must get as far."""
        command = [sys.executable, CASES / name]
        failed = harness.run([harness.GPULEAK, "run", *command], env=REAL_DRIVER, timeout=TIMEOUT_S)
        self.assertIn("OutOfMemoryError", failed.stderr)
        command = [harness.GPULEAK, "fit", "--json", *command]
        result = harness.run(command, env=REAL_DRIVER, folder=failed.folder, timeout=TIMEOUT_S)
        self.assertEqual(result.status, 23, result.stderr)
        phases = json.loads(result.stdout)["processes"][0]["fit"]["phases"]
        worst = max(phases, key=lambda phase: phase["peak_bytes"])
        self.assertEqual(worst["kind"], kind)
        return worst

    def test_a_loss_term_that_starts_late(self):
        self.assertGreater(self.check_late_failure("torch_gan_path_penalty_starts_late.py", "training")["step"], 30)

    def test_a_validation_on_larger_images(self):
        self.check_late_failure("torch_timm_multiscale_validation.py", "evaluation")

    def check_output_stays(self, trainer):
        command = [sys.executable, Path(__file__).parent / "programs" / "trainers.py", trainer]
        earlier = harness.run(command, env=REAL_DRIVER, timeout=TIMEOUT_S)
        before = state_of(earlier.folder)
        self.assertEqual((earlier.status, len(before) > 4), (0, True), earlier.stderr)
        command = [harness.GPULEAK, "fit", "--json", "--steps", "3", *command]
        result = harness.run(command, env=REAL_DRIVER, folder=earlier.folder, timeout=TIMEOUT_S)
        self.assertEqual((result.status, state_of(earlier.folder) == before), (0, True), result.stderr)
        fit = json.loads(result.stdout)["processes"][0]["fit"]
        self.assertEqual((fit["batch"], fit["steps"], fit["fits_batch"] > 24), (24, 3, True))

    def test_a_trainers_earlier_output_stays(self):
        self.check_output_stays("trainer")

    def test_lightnings_earlier_output_stays(self):
        self.check_output_stays("lightning")
