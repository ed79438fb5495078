"""The base class for tests that run a real framework on the simulated driver."""

from __future__ import annotations

import unittest
from pathlib import Path

from support import harness
from support.environments import Environment

PROGRAMS = Path(__file__).resolve().parent / "programs"
# The first import of a framework compiles thousands of Python files.
TIMEOUT_S = 300


class FrameworkCase(unittest.TestCase):
    """A subclass sets both attributes in `setUpClass`."""

    environment: Environment
    stub_folder: Path

    def run_program(
        self, program: str, *arguments: str, env: harness.Variables = None, status: int = 0
    ) -> harness.Result:
        variables = {"LD_LIBRARY_PATH": self.stub_folder, "PYTHONPATH": None, "PYTHONHOME": None, **(env or {})}
        command = [self.environment.python, "-s", PROGRAMS / program, *arguments]
        result = harness.run(command, env=variables, timeout=TIMEOUT_S)
        self.assertEqual(result.status, status, result.stderr)
        return result

    def assert_place(self, place: harness.Json, program: str, marker: str) -> None:
        """Checks that a finding, holding or failed request names a marked line."""
        line = harness.line_of(PROGRAMS / program, marker)
        self.assertEqual((Path(place["file"] or "").name, place["line"]), (program, line))

    def only_leak(self, process: harness.Json, program: str) -> harness.Json:
        """The one finding, which must be a leak on the line marked LEAK."""
        self.assertEqual(process["verdict"], "leak")
        self.assertEqual(len(process["findings"]), 1, process["findings"])
        self.assert_place(process["findings"][0], program, "LEAK")
        return process["findings"][0]
