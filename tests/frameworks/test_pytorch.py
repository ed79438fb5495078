"""The real PyTorch CUDA wheels, without NVIDIA's packages."""

from __future__ import annotations

import json

import elf
import harness
import stubs
from environments import Environment
from framework_case import PROGRAMS, FrameworkCase
from harness import MIB

TORCH_2 = Environment(
    "torch-2.11.0",
    conda=("python=3.11",),
    pip=("filelock", "fsspec", "jinja2", "networkx", "sympy", "typing-extensions", "ipykernel", "pytest"),
    pip_alone=("torch==2.11.0",),
)
TORCH_1 = Environment("torch-1.13.1", conda=("python=3.11",), pip=("typing-extensions",), pip_alone=("torch==1.13.1",))

STEPS = 300
KEPT_BYTES = 256 * 1000 * 4
NO_CACHING = {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
SMALL_CARD = {"SIM_CARD_BYTES": str(1024 * MIB)}


class PyTorchCase(FrameworkCase):
    @classmethod
    def setUpClass(cls) -> None:
        cls.stub_folder = stubs.build(cls.environment.name, cls.environment.make().files("torch/lib/*.so"))

    def hook(self, fragment: str, library: str) -> str:
        """The one symbol with this in its name that both gpuleak and one of PyTorch's libraries define."""
        shared = elf.defined(harness.LIBRARY) & elf.defined(*self.environment.files(f"torch/lib/{library}"))
        matches = [symbol for symbol in shared if fragment in symbol]
        self.assertEqual(len(matches), 1, f"{fragment} in {library}")
        return matches[0]

    def check_hooks_fit_the_wheel(self) -> None:
        for fragment, owner, caller in [
            ("reportMemoryUsageToProfiler", "libc10.so", "libc10_cuda.so"),
            ("reportOutOfMemoryToProfiler", "libc10.so", "libc10_cuda.so"),
            ("Engine7execute", "libtorch_cpu.so", "libtorch_python.so"),
            ("Engine11thread_init", "libtorch_cpu.so", "libtorch_python.so"),
        ]:
            with self.subTest(fragment):
                calls = elf.called_through_plt(*self.environment.files(f"torch/lib/{caller}"))
                self.assertTrue(self.hook(fragment, owner) in calls, f"{caller} does not call it through the PLT")

    def check_cpu_backward_is_unharmed(self) -> None:
        result = self.run_program("torch_backward_raises.py", "cpu")
        self.assertEqual(result.stdout, "caught refused\ngradient 2.0\n")
        self.assertEqual([site for process in result.processes for site in process["sites"]], [])


class PyTorch2(PyTorchCase):
    environment = TORCH_2

    def assert_matches_pytorchs_account(self, result: harness.Result) -> None:
        (device,) = result.process["devices"]
        ours = {"live": device["pool_live_bytes"], "peak": device["pool_peak_bytes"]}
        self.assertEqual(ours, json.loads(result.stdout))

    def assert_out_of_memory(self, process: harness.Json) -> None:
        self.assertEqual(process["verdict"], "oom-working-set")
        self.assertEqual(process["out_of_memory_count"], 1)
        (failure,) = process["out_of_memory"]
        self.assert_place(failure, "torch_out_of_memory.py", "REQUEST")
        self.assertEqual((failure["request_bytes"], failure["recovered"]), (500 * MIB, False))
        self.assert_place(failure["holdings"][0], "torch_out_of_memory.py", "HOLDER")

    def test_hooks_fit_the_wheel(self) -> None:
        self.check_hooks_fit_the_wheel()

    def test_cpu_backward_is_unharmed(self) -> None:
        self.check_cpu_backward_is_unharmed()

    def test_leak(self) -> None:
        result = self.run_program("torch_leak.py")
        leak = self.only_leak(result.process, "torch_leak.py")
        self.assertEqual((leak["blocks"], leak["bytes"]), (STEPS, STEPS * KEPT_BYTES))
        self.assert_matches_pytorchs_account(result)

    def test_healthy(self) -> None:
        result = self.run_program("torch_healthy.py")
        self.assertEqual((result.process["verdict"], result.process["findings"]), ("healthy", []))
        self.assert_matches_pytorchs_account(result)

    def test_an_ordinary_run_has_no_blind_spots(self) -> None:
        self.assertEqual(self.run_program("torch_healthy.py").process["blind_spots"], [])

    def test_out_of_memory(self) -> None:
        result = self.run_program("torch_out_of_memory.py", env=SMALL_CARD, status=1)
        self.assertIn("torch.OutOfMemoryError", result.stderr)
        self.assert_out_of_memory(result.process)

    def test_gradients_are_blamed_on_the_backward_line(self) -> None:
        leak = self.only_leak(self.run_program("torch_gradients_kept.py").process, "torch_gradients_kept.py")
        self.assertEqual((leak["blocks"], leak["bytes"]), (STEPS, STEPS * MIB))

    def test_an_exception_passes_through_backward(self) -> None:
        result = self.run_program("torch_backward_raises.py", "cuda")
        self.assertEqual(result.stdout, "caught refused\n")
        # Had the failed pass stayed open, the next one's gradient would have no line.
        sites = harness.sites_at(result.process, PROGRAMS / "torch_backward_raises.py", "GOOD")
        self.assertEqual(sum(site["live_bytes"] for site in sites if not site["segment"]), MIB)

    def test_leak_without_caching(self) -> None:
        leak = self.only_leak(self.run_program("torch_leak.py", env=NO_CACHING).process, "torch_leak.py")
        self.assertEqual((leak["blocks"], leak["bytes"]), (STEPS, STEPS * KEPT_BYTES))

    def test_healthy_without_caching(self) -> None:
        process = self.run_program("torch_healthy.py", env=NO_CACHING).process
        self.assertEqual((process["verdict"], process["findings"]), ("healthy", []))
        self.assertGreater(process["allocations"], STEPS)

    def test_out_of_memory_without_caching(self) -> None:
        result = self.run_program("torch_out_of_memory.py", env={**SMALL_CARD, **NO_CACHING}, status=1)
        self.assert_out_of_memory(result.process)


class PyTorch1(PyTorchCase):
    """This wheel carries NVIDIA's runtime inside it, which needs a real driver, so no CUDA tensor is made here."""

    environment = TORCH_1

    def test_hooks_fit_the_wheel(self) -> None:
        self.check_hooks_fit_the_wheel()

    def test_cpu_backward_is_unharmed(self) -> None:
        self.check_cpu_backward_is_unharmed()
