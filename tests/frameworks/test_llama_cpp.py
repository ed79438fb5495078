"""conda-forge's CUDA build of llama.cpp, without NVIDIA's packages."""

from __future__ import annotations

import json
import re
import signal
import subprocess
import urllib.request

import stubs
from framework_case import PROGRAMS, TIMEOUT_S, FrameworkCase
from support import harness, simulator
from support.environments import Environment
from support.harness import MIB

CARD = {"SIM_CARD_BYTES": str(4096 * MIB), "SIM_OLD_DRIVER": "1", "GGML_CUDA_DISABLE_GRAPHS": "1"}


def purposes(device):
    return {share["purpose"]: share["bytes"] for share in device["by_purpose"]}


class LlamaCpp(FrameworkCase):
    environment = Environment(
        "llama.cpp-7880",
        conda=("python=3.11", "libstdcxx", "libgomp"),
        pip=("gguf",),
        conda_alone=("llama.cpp=7880=cuda129*",),
    )

    @classmethod
    def setUpClass(cls):
        driver = [simulator.SOURCES / "driver_for_frameworks.c"]
        bodies = {stubs.DRIVER: driver, "libcudart.so.12": [simulator.SOURCES / "runtime_for_engines.c"]}
        backend = cls.environment.make().folder / "lib" / "libggml-cuda.so"
        cls.stub_folder = stubs.build(cls.environment.name, [backend], bodies=bodies)
        cls.env = {"LD_LIBRARY_PATH": cls.stub_folder, **CARD}
        cls.model = harness.temporary_folder() / "model.gguf"
        subprocess.run([cls.environment.python, PROGRAMS / "make_gguf.py", cls.model], check=True)

    def command(self, name, *arguments):
        return [self.environment.folder / "bin" / name, "-m", self.model, "--fit", "off", *arguments]

    def complete(self, *arguments):
        command = self.command("llama-completion", "-no-cnv", "-p", "a" * 600, "-n", "2", *arguments)
        return harness.run(command, env=self.env)

    def ask(self, port, length):
        body = json.dumps({"prompt": [3 + length % 251] * length, "n_predict": 2, "temperature": 0}).encode()
        try:
            with urllib.request.urlopen(f"http://127.0.0.1:{port}/completion", body, TIMEOUT_S) as answer:
                return json.load(answer)
        except OSError:
            return None

    def test_a_server_whose_prompts_keep_growing_is_healthy_and_agrees_with_its_log(self):
        port = harness.free_port()
        command = self.command("llama-server", "--port", port, "-c", "16384", "-ub", "8192", "-b", "8192", "-np", "1")
        with harness.start([*command, "--log-file", "log"], env=self.env) as server:
            harness.wait_for(lambda: self.ask(port, 8))
            for length in range(100, 8000, 300):
                self.assertTrue(self.ask(port, length))
            process = harness.process_in(server.child.pid)
            server.child.send_signal(signal.SIGINT)
            result = server.finish()
        self.assertEqual((process["verdict"], result.process["verdict"]), ("healthy", "healthy"))
        self.assertNotIn("LEAK", result.stderr)
        self.assertEqual([spot for spot in process["blind_spots"] if "ggml" in spot], [])
        device = process["devices"][0]
        for purpose, name in {"weights": "model", "key-value-cache": "KV", "activations": "compute"}.items():
            logged = float(re.findall(rf"CUDA0 +{name} buffer size = +([\d.]+) MiB", result.stderr)[-1])
            self.assertAlmostEqual(purposes(device)[purpose] / MIB, logged, delta=0.01)
        self.assertEqual(len({line["function"] for line in device["at_peak"][:3]}), 3)
        self.assertEqual(device["pool_live_bytes"], 0)
        self.assertGreater(device["pool_reserved_bytes"], 16 * MIB)

    def test_each_fix_for_too_large_a_setting_works_when_typed(self):
        for arguments, flags in [
            (["-c", "500000"], ["-c"]),
            (["--ctx-size", "250000", "-fa", "off"], ["-ub", "--ctx-size"]),
            (["-c", "65536", "-b", "8192", "-ub", "8192", "-fa", "off"], ["-ub"]),
        ]:
            with self.subTest(arguments):
                process = self.complete(*arguments).process
                self.assertIn(process["verdict"], ["oom-working-set", "oom-too-big-request"])
                self.assertEqual([spot for spot in process["blind_spots"] if "no names" in spot], [])
                fixes = [
                    " ".join(re.findall(r"Use (\S+ \d+)", it["text"])) for it in process["findings"][0]["remedies"]
                ]
                self.assertEqual(fixes[0].split()[::2], flags)
                for fix in fixes:
                    self.assertEqual(self.complete(*arguments, *fix.split()).status, 0, fix)

    def test_fit_finds_the_longest_context(self):
        command = self.command("llama-completion", "-no-cnv", "-p", "a", "-n", "2", "-c", "1048576")
        result = harness.gpuleak("fit", "--json", "--vary", "c", *command, env=self.env)
        longest = json.loads(result.stdout)["processes"][0]["fit"]["fits_value"]
        self.assertEqual((result.status, self.complete("-c", longest).status), (23, 0))
        self.assertNotEqual(self.complete("-c", longest * 10 // 9).status, 0)

    def test_contexts_that_are_never_freed(self):
        folder, source = self.environment.folder, PROGRAMS / "llama_contexts.c"
        libraries = [*simulator.link_to(folder / "lib" / "libllama.so"), "-Wl,--allow-shlib-undefined"]
        program = simulator.compile_c(harness.BUILD / source.stem, "-g", f"-I{folder}/include", source, *libraries)
        self.assertEqual(harness.run([program, self.model, "free"], env=self.env).process["verdict"], "healthy")
        process = harness.run([program, self.model, "keep"], env=self.env).process
        self.assertEqual((process["verdict"], process["findings"][0]["purpose"]), ("leak", "key-value-cache"))
        self.assert_place(process["findings"][0], source.name, "LEAK")
