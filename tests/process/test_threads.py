"""No call is lost when threads race."""

import unittest

from harness import MIB, build_with_runtime, run, sites_at


class Threads(unittest.TestCase):
    def test_sixteen_threads_on_two_devices(self):
        result = run([build_with_runtime("threads.c")])
        self.assertEqual(result.status, 0, result.stderr)
        self.assertEqual([device["cuda_bytes"] for device in result.process["devices"]], [8 * MIB, 8 * MIB])
        churned = sites_at(result.process, "threads.c", "CHURNS")
        self.assertEqual([(site["allocations"], site["live_blocks"]) for site in churned], [(16000, 0), (16000, 0)])
        self.assertEqual(result.process["failed_frees"], [])
