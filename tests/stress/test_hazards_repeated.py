"""Each hazard, often enough for rare races to show."""

import os
import unittest

from support.checks import hazard as hazard_checks
from support.harness import build_with_driver, start


class Hazards(hazard_checks.HazardChecks, unittest.TestCase):
    rounds = 50
    kills = 1000


class CutShort(unittest.TestCase):
    def test_threads_survive_a_truncation_that_is_still_under_way(self):
        """About one run in a thousand handles its fault before the truncation has finished."""
        program = build_with_driver("mishaps.c", "-pthread")
        for _ in range(4000):
            with start([program, "threads"]) as running:
                running.wait_until_ready()
                os.truncate(next(running.report_folder.glob("*.gpuleak")), 0)
                result = running.finish()
            self.assertEqual((result.status, result.stdout), (0, "done\n"), result.stderr)
