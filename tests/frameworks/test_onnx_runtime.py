"""The real ONNX Runtime wheels, without NVIDIA's packages."""

from __future__ import annotations

import re

import stubs
from framework_case import PROGRAMS, FrameworkCase
from support import harness, simulator
from support.environments import Environment
from support.harness import MIB

PROGRAM = "onnx_requests.py"
# The provider fetches these from the driver while it is loaded.
FETCHED = ["cuFuncSetAttribute", "cuLaunchCooperativeKernel", "cuLinkCreate_v2", "cuLinkDestroy"]
FETCHED += ["cuLinkAddFile_v2", "cuLinkAddData_v2", "cuFuncSetCacheConfig"]
CAP = f"gpu_mem_limit={256 * MIB}"


class OnnxRuntimeCase(FrameworkCase):
    runtime: str

    @classmethod
    def setUpClass(cls):
        driver = [simulator.SOURCES / "driver_for_frameworks.c"]
        bodies = {stubs.DRIVER: driver, cls.runtime: [simulator.SOURCES / "runtime_for_engines.c"]}
        provider = cls.environment.make().files("onnxruntime/capi/libonnxruntime_providers_cuda.so")
        cls.stub_folder = stubs.build(cls.environment.name, provider, looked_up={stubs.DRIVER: FETCHED}, bodies=bodies)

    def serve(self, *arguments, status=0):
        env = {"SIM_CARD_BYTES": str(2048 * MIB), "SIM_OLD_DRIVER": "1"}
        return self.run_program(PROGRAM, *arguments, env=env, status=status)

    def check_the_cap_and_its_fix(self):
        process = self.serve("nothing", "3", CAP, "rows=20000", status=1).process
        self.assertEqual((process["verdict"], process["out_of_memory_count"]), ("oom-working-set", 1))
        self.assertEqual(process["out_of_memory"][0]["request_bytes"], 20000 * 4096)
        limit = re.match(r"Raise gpu_mem_limit to (\d+)", process["findings"][0]["advice"])[1]
        self.serve("nothing", "3", f"gpu_mem_limit={limit}", "rows=20000")


class Newest(OnnxRuntimeCase):
    environment = Environment("onnxruntime-1.32.0", conda=("python=3.11",), pip=("onnxruntime-gpu==1.32.0", "onnx"))
    runtime = "libcudart.so.13"

    def test_a_healthy_server(self):
        process = self.serve("nothing", "200").process
        self.assertEqual((process["verdict"], process["confidence"]), ("healthy", "high"))
        self.assertEqual([spot for spot in process["blind_spots"] if "ONNX" in spot], [])
        purposes = {share["purpose"]: share["bytes"] for share in process["devices"][0]["by_purpose"]}
        self.assertEqual(purposes["weights"], 32 * MIB)

    def test_outputs_that_are_kept(self):
        result = self.serve("outputs", "200")
        (leak,) = result.process["findings"]
        lines = {line["line"] for line in [leak, *leak["other_lines"]]}
        self.assertEqual(lines, {harness.line_of(PROGRAMS / PROGRAM, marker) for marker in ("INPUT", "OUTPUT")})
        self.assertEqual((leak["layer"], leak["held_by"]), ("onnxruntime", ["kept[*]._ortvalue"]))
        # Each output keeps its binding alive, and that the input of the same size. Only a trial shows it.
        self.assertAlmostEqual(leak["bytes"] / int(result.stdout), 2, delta=0.04)
        self.assertEqual(leak["remedies"][0]["tried"], True)

    def test_they_are_the_cause_under_a_cap_and_on_a_full_card(self):
        for options in [CAP], []:
            with self.subTest(options):
                process = self.serve("outputs", "2000", *options, status=1).process
                self.assertEqual(
                    (process["verdict"], process["findings"][0]["held_by"]), ("oom-leak", ["kept[*]._ortvalue"])
                )

    def test_sessions_that_are_kept(self):
        process = self.serve("sessions", "16").process
        self.assertEqual(process["verdict"], "leak")
        self.assert_place(process["findings"][0], PROGRAM, "SESSION")
        (leak,) = process["findings"]
        self.assertEqual(leak["held_by"], ["kept[*]._sess"])
        self.assertIn("Make one for each model and reuse it", leak["advice"])

    def test_a_session_is_not_named_for_the_weights_of_those_that_were_at_its_address(self):
        """Only native bindings keep the earlier sessions, whose Python wrappers are gone."""
        (leak,) = self.serve("bindings", "16").process["findings"]
        self.assertEqual((leak["held_by"], leak["bytes"]), ([], 16 * 32 * MIB))
        self.assertNotIn("no Python variable", leak["evidence"])

    def test_sessions_that_are_loaded_in_one_go_are_no_leak(self):
        self.assertEqual(self.serve("models", "200").process["verdict"], "healthy")

    def test_one_models_weights_are_no_leak_before_any_request_has_run(self):
        process = self.serve("nothing", "1", f"gpu_mem_limit={64 * MIB}", "rows=8192", status=1).process
        self.assertEqual(process["verdict"], "oom-working-set")
        self.assertEqual(self.serve("nothing", "0").process["verdict"], "healthy")

    def test_the_cap(self):
        self.check_the_cap_and_its_fix()


class WithAnotherLayout(OnnxRuntimeCase):
    environment = Environment("onnxruntime-1.22.0", conda=("python=3.11",), pip=("onnxruntime-gpu==1.22.0", "onnx"))
    runtime = "libcudart.so.12"

    def test_only_an_arena_that_stops_growing_is_healthy(self):
        steady, growing = self.serve("nothing", "300"), self.serve("outputs", "30")
        self.assertEqual((steady.process["verdict"], growing.process["verdict"]), ("healthy", "unknown"))
        self.assertIn("its arrays are not seen", steady.stderr)
        self.assertIn("a pool was still growing", growing.stderr)
        self.assertEqual([harness.gpuleak("check", folder=it.folder).status for it in (steady, growing)], [0, 2])

    def test_the_cap(self):
        self.check_the_cap_and_its_fix()
