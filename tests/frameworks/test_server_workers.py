"""A server whose engine is a spawned process with a new title, as vLLM's is."""

import json
import re
import shutil

from framework_case import PROGRAMS, TIMEOUT_S
from support import harness
from support.harness import MIB
from test_pytorch import SMALL_CARD, TORCH_2, PyTorchCase

SOURCE = PROGRAMS / "engine_stand_in.py"
EXTENSIBLE = "--enable-extensible-kv-cache"


class SpawnedEngine(PyTorchCase):
    environment = TORCH_2

    def serve(self, *arguments, status=0, package="vllm", under=()):
        """Installs the stand-in under that name, and runs its console script."""
        prefix = harness.temporary_folder()
        packages, script = prefix / "lib/python3.11/site-packages", prefix / "bin" / package
        for folder in packages / package, script.parent:
            folder.mkdir(parents=True)
        shutil.copy(SOURCE, packages / package / "__init__.py")
        script.write_text(f"from {package} import main\nif __name__ == '__main__':\n    raise SystemExit(main())\n")
        env = {"LD_LIBRARY_PATH": self.stub_folder, "PYTHONPATH": packages, **SMALL_CARD}
        env |= {"LD_PRELOAD": None} if under else {}
        result = harness.run([*under, self.environment.python, "-s", script, *arguments], env=env, timeout=TIMEOUT_S)
        self.assertEqual(result.status, status, result.stderr)
        return result

    def test_a_healthy_server_has_its_purposes_and_lines(self):
        result = self.serve("--kv-cache-memory-bytes", 512 * MIB)
        (device,) = result.process["devices"]
        purposes = {it["purpose"]: it["bytes"] for it in device["peak_makeup"]["by_purpose"]}
        self.assertEqual((purposes["weights"], purposes["key-value-cache"]), (64 * MIB, 512 * MIB))
        self.assertEqual(
            (result.process["verdict"], device["at_peak"][0]["line"]), ("healthy", harness.line_of(SOURCE, "CACHE"))
        )
        self.assertEqual(device["card"]["graph_capture_bytes"], 24 * MIB)
        self.assertIn("multiprocessing", " ".join(result.process["command"]))
        self.assertIn(f" 512 MiB  vllm/__init__.py:{harness.line_of(SOURCE, 'CACHE')} ", result.stderr)

    def test_a_cache_that_grows_through_the_warm_up_is_no_leak(self):
        result = self.serve(EXTENSIBLE, "--kv-cache-memory-bytes", 512 * MIB)
        (device,) = result.process["devices"]
        self.assertEqual(device["by_purpose"][0], {"purpose": "key-value-cache", "bytes": 512 * MIB})
        stopped = self.serve(EXTENSIBLE, "--fail", "warm-up", status=1)
        self.assertEqual([it.process["verdict"] for it in (result, stopped)], ["healthy", "healthy"])
        self.assertNotIn("LEAK", result.stderr + stopped.stderr)
        spare_bytes = device["cap_bytes"] - device["pool_peak_bytes"]
        self.assertIn(f"with {round(spare_bytes / MIB)} MiB to spare", result.stderr)

    def test_such_a_cache_is_no_leak_where_no_module_call_marks_the_steps(self):
        result = self.serve(EXTENSIBLE, "--no-module-calls", "--fail", "warm-up", status=1)
        self.assertEqual(result.process["verdict"], "healthy")

    def test_a_leak_beside_such_a_cache_is_the_only_cause(self):
        process = self.serve(EXTENSIBLE, "--leak", 1, status=1).process
        self.assertEqual(process["findings"][0]["held_by"], ["vllm.KEPT[*]"])
        self.assertEqual({it["line"] for it in process["findings"]}, {harness.line_of(SOURCE, "STEP")})

    def test_a_compiled_graphs_arguments_do_not_pass_for_the_programs_variables(self):
        (device,) = self.serve("--compiled").process["devices"]
        self.assertEqual(device["at_peak"][0]["held_by"], ["model"])

    def test_the_cause_is_out_before_the_kill_and_its_fix_works(self):
        for arguments in ["--kv-cache-memory-bytes", 4096 * MIB], ["--tokens", 12000], ["--tokens", 12000, EXTENSIBLE]:
            with self.subTest(arguments):
                result = self.serve(*arguments, status=1)
                self.assertEqual(result.process["verdict"], "oom-working-set")
                self.serve(*arguments, *re.search(r"Fix: Use (--\S+) (\S+)\. ", result.stderr).groups())

    def test_any_servers_worker_knows_the_command_and_the_package(self):
        result = self.serve("--tokens", 120000, "--kv-cache-memory-bytes", MIB, status=1, package="shop")
        self.assertRegex(result.stderr, r"gpuleak fit \S+python -s \S+/bin/shop --tokens 120000 ")
        finding = self.serve("--leak", 1, "--gpu-memory-utilization", 0.2, package="shop").process["findings"][0]
        self.assertEqual((finding["line"], finding["held_by"]), (harness.line_of(SOURCE, "STEP"), ["shop.KEPT[*]"]))

    def test_a_start_that_fails_is_not_headed_healthy(self):
        result = self.serve("--max-model-len", 1 << 20, status=1)
        self.assertIn("gpuleak: the program failed: it exited with status 1.", result.stderr)
        self.assertIn("--max-model-len auto", result.stderr)

    def test_an_engine_that_fails_later_and_frees_its_cache_is_not_said_to_have_made_none(self):
        result = self.serve("--fail", "request", "--gpu-memory-utilization", 0.5, status=1)
        self.assertIn("gpuleak: the program failed: it exited with status 1.", result.stderr)
        self.assertNotIn("before it made", result.stderr)

    def test_fit_waits_for_the_cache_however_often_the_model_is_called_first(self):
        fit = [harness.GPULEAK, "fit", "--json", "--steps", "2", "--"]
        result = self.serve("--warm-up", 400, "--kv-cache-memory-bytes", 1200 * MIB, under=fit, status=23)
        self.assertGreater(json.loads(result.stdout)["processes"][0]["fit"]["needs_bytes"], 1200 * MIB)
