"""`gpuleak export --format pytorch` against PyTorch's own snapshot, on the simulated driver or a real one."""

from __future__ import annotations

import unittest
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import harness

PROGRAM = Path(__file__).resolve().parent / "frameworks" / "programs" / "torch_snapshot.py"
EXPANDABLE = {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}
RUNS = [("error", {}), ("exit", {}), ("kill", {}), ("error", EXPANDABLE)]


def check(test: unittest.TestCase, python: str | Path, env: Mapping[str, Any], runs: int = len(RUNS)) -> None:
    for ending, settings in RUNS[:runs]:
        with test.subTest(ending, **settings):
            ran = harness.run([python, PROGRAM, ending], env={**env, **settings}, timeout=300)
            exported = harness.gpuleak("export", "--format", "pytorch", "-o", "ours.pickle", folder=ran.folder)
            test.assertIn("error 1 of 1" if ending == "error" else "at the end", exported.stderr)
            without = {**env, "LD_PRELOAD": None}
            compared = harness.run([python, PROGRAM, "compare"], env=without, folder=ran.folder, timeout=300)
            test.assertEqual(compared.stdout, f"20000 {ending == 'error'}\n", compared.stderr[-2000:])
