"""CuPy 12, the last release whose CUDA runtime is not linked in and so can be the simulated one."""

from __future__ import annotations

import json

import stubs
from framework_case import PROGRAMS, FrameworkCase
from support import harness
from support.environments import Environment
from support.harness import MIB

PROGRAM = "cupy_steps.py"


class CuPy(FrameworkCase):
    environment = Environment("cupy-12.3.0", conda=("python=3.11",), pip=("cupy-cuda11x==12.3.0", "numpy<2"))

    @classmethod
    def setUpClass(cls) -> None:
        cls.stub_folder = stubs.build(cls.environment.name, cls.environment.make().files("cupy*/**/*.so"))

    def process(self, mode: str) -> harness.Json:
        result = self.run_program(PROGRAM, mode)
        (device,), truth = result.process["devices"], json.loads(result.stdout)
        self.assertEqual((device["pool_live_bytes"], device["pool_reserved_bytes"]), (truth["live"], truth["reserved"]))
        self.assertEqual(device["peak_bytes"], 400 * MIB)
        return result.process

    def test_leak_on_a_worker_thread(self) -> None:
        leak = self.only_leak(self.process("leak"), PROGRAM)
        self.assertEqual((leak["layer"], leak["blocks"], leak["held_by"]), ("cupy", 300, ["results[*]"]))

    def test_shapes(self) -> None:
        largest = max(self.process("leak")["sites"], key=lambda site: (site["live_blocks"], site["live_bytes"]))
        self.assertEqual((largest["shape"], largest["dtype"]), ([MIB], "uint8"))

    def test_healthy(self) -> None:
        self.assertEqual(self.process("drop")["verdict"], "healthy")

    def test_the_pools_own_limit(self) -> None:
        process = self.run_program(PROGRAM, "limit", status=1).process
        self.assertEqual(process["verdict"], "oom-working-set")
        self.assert_place(process["findings"][0], PROGRAM, "REQUEST")

    def test_an_exception_that_cupy_saved_at_its_import(self) -> None:
        program = "cupy_late_import.py"
        process = self.run_program(program, "late", status=1).process
        self.assertEqual(process["verdict"], "oom-retained")
        self.assert_place(process["findings"][0], program, "KEPT")
        self.assertIn("import that at the top", process["findings"][0]["advice"])
        self.run_program(program, "early")

    def test_each_way_to_take_and_free_memory_counts_once(self) -> None:
        result = self.run_program("cupy_ways.py")
        self.assertEqual(json.loads(result.stdout), {"live": 4 * MIB, "hook": [1, 1]})
        self.assertEqual((result.process["verdict"], result.process["out_of_memory_count"]), ("healthy", 0))
        arrays = [site for site in result.process["sites"] if site["layer"] == "cupy"]
        counts = sorted((site["allocations"], site["live_bytes"]) for site in arrays)
        self.assertEqual(counts, [(1, 0), (2, 0), *[(2, MIB)] * 4])

    def fit_cube(self, side: int, *options: str) -> tuple[int, harness.Json]:
        command = [self.environment.python, PROGRAMS / "cupy_volume.py", "--side", str(side)]
        result = harness.gpuleak("fit", "--json", *options, *command, env={"LD_LIBRARY_PATH": self.stub_folder})
        return result.status, json.loads(result.stdout)["processes"][0]["fit"]

    def test_a_block_outside_the_pool_does_not_count_against_its_limit(self) -> None:
        status, fit = self.fit_cube(320)
        self.assertEqual((status, fit["needs_bytes"], fit["limit_bytes"]), (0, 675 * MIB, 800 * MIB))

    def test_the_largest_side_of_a_cube_under_the_pools_limit(self) -> None:
        (status, fit), largest = self.fit_cube(1024, "--vary", "side"), (500 * MIB / 12) ** (1 / 3)
        self.assertEqual((status, fit["tried"]), (23, True))
        self.assertTrue(0.9 * largest <= fit["fits_value"] <= largest, fit["attempts"])
