"""The real PyTorch CUDA wheels, without NVIDIA's packages."""

from __future__ import annotations

import json
import shutil
from pathlib import Path

import stubs
from framework_case import PROGRAMS, FrameworkCase
from support import elf, harness, simulator
from support.environments import Environment
from support.harness import MIB

NEEDED = ("filelock", "fsspec", "jinja2", "networkx", "sympy", "typing-extensions")
TORCH_NEWEST = Environment("torch-2.16.0", conda=("python=3.11",), pip=NEEDED, pip_alone=("torch==2.16.0",))
TORCH_2 = Environment(
    "torch-2.11.0",
    conda=("python=3.11",),
    pip=(*NEEDED, "ipykernel", "pytest", "setproctitle"),
    pip_alone=("torch==2.11.0",),
)
TORCH_2_8 = Environment("torch-2.8.0", conda=("python=3.11",), pip=NEEDED, pip_alone=("torch==2.8.0",))
TORCH_1 = Environment("torch-1.13.1", conda=("python=3.11",), pip=("typing-extensions",), pip_alone=("torch==1.13.1",))

STEPS = 300
KEPT_BYTES = 256 * 1000 * 4
NO_CACHING = {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
SMALL_CARD = {"SIM_CARD_BYTES": str(1024 * MIB)}
REFUSALS = "torch_refusals.py"
OWN_ALLOCATOR = "torch_own_allocator.py"
UNSET_ARGUMENTS = "torch_unset_arguments.py"


def mib(figures: harness.Json, *names: str) -> list[float]:
    return [figures[f"{name}_bytes"] / MIB for name in names]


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
            ("FreeCudaMemoryCallbacksRegistry", "libc10_cuda.so", "libc10_cuda.so"),
            ("c105ErrorC2", "libc10.so", "libc10_cuda.so"),
            ("detail13empty_generic", "libtorch_cpu.so", "libtorch_cuda*.so"),
            ("empty_strided_generic", "libtorch_cpu.so", "libtorch_cuda*.so"),
            ("native12resize_cuda_", "libtorch_cuda*.so", "libtorch_cuda*.so"),
            ("Engine7execute", "libtorch_cpu.so", "libtorch_python.so"),
            ("Engine11thread_init", "libtorch_cpu.so", "libtorch_python.so"),
            ("Engine17evaluate_function", "libtorch_cpu.so", "libtorch_cpu.so"),
        ]:
            with self.subTest(fragment):
                calls = elf.called_through_plt(*self.environment.files(f"torch/lib/{caller}"))
                self.assertTrue(self.hook(fragment, owner) in calls, f"{caller} does not call it through the PLT")

    def check_cpu_backward_is_unharmed(self) -> None:
        result = self.run_program("torch_backward_raises.py", "cpu")
        self.assertEqual(result.stdout, "caught refused\ngradient 2.0\n")
        self.assertEqual([site for process in result.processes for site in process["sites"]], [])


class OnTheSimulator(PyTorchCase):
    """What is tried on each release that runs on the simulated driver."""

    def compile(self, name: str, source: str | Path, *arguments: str | Path) -> Path:
        output = harness.BUILD / self.environment.name / Path(source).stem / name
        return simulator.compile_c(output, "-shared", PROGRAMS / source, *arguments)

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
        self.assertEqual(result.process["blind_spots"], [])
        self.assert_matches_pytorchs_account(result)
        workspaces = [site for site in result.process["sites"] if site["purpose"] == "workspace"]
        self.assertIn("pytorch", [site["layer"] for site in workspaces])

    def test_out_of_memory(self) -> None:
        result = self.run_program("torch_out_of_memory.py", env=SMALL_CARD, status=1)
        self.assertIn("torch.OutOfMemoryError", result.stderr)
        self.assert_out_of_memory(result.process)

    def test_gradients_are_blamed_on_the_backward_line(self) -> None:
        leak = self.only_leak(self.run_program("torch_gradients_kept.py").process, "torch_gradients_kept.py")
        self.assertEqual((leak["blocks"], leak["bytes"]), (STEPS, STEPS * MIB))

    def test_addresses_that_the_allocator_leaves_on_the_stack_are_no_uses(self) -> None:
        kernels = self.compile("libkernels.so", harness.PROGRAMS / "unset_arguments.c", self.stub_folder / stubs.DRIVER)
        leak = self.only_leak(self.run_program(UNSET_ARGUMENTS, str(kernels)).process, UNSET_ARGUMENTS)
        self.assertIn("no later step has read them", leak["evidence"])

    def test_a_gradient_that_is_being_freed_is_left_alone(self) -> None:
        for way in ["wait_in_the_destructor", "free_again_and_again"]:
            with self.subTest(way):
                result = self.run_program("torch_gradient_freed.py", way, env={"PYTHONPATH": harness.PACKAGE_PATH})
                self.assertEqual(result.stdout, "unharmed\n")

    def test_an_exception_passes_through_backward(self) -> None:
        result = self.run_program("torch_backward_raises.py", "cuda")
        self.assertEqual(result.stdout, "caught refused\n")
        # Had the failed pass stayed open, the next one's gradient would have no line.
        sites = harness.sites_at(result.process, PROGRAMS / "torch_backward_raises.py", "GOOD")
        self.assertEqual(sum(site["live_bytes"] for site in sites if not site["segment"]), MIB)

    def test_errors_of_the_async_backend(self) -> None:
        env = {**SMALL_CARD, "PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"}
        process = self.run_program("torch_async_errors.py", env=env, status=1).process
        # CUDA refuses the first, and PyTorch the others.
        requests = [error["request_bytes"] for error in process["out_of_memory"]]
        self.assertEqual(requests, [900 * MIB, 1 << 60, 400 * MIB])
        self.assertEqual(process["verdict"], "oom-working-set")
        self.assert_place(process["findings"][0], "torch_async_errors.py", "REQUEST")


class PyTorch2(OnTheSimulator):
    environment = TORCH_2

    def test_out_of_memory_on_mig(self) -> None:
        # The first definition wins, so the refusals replace the simulated NVML's answers.
        rest = [simulator.SOURCES / "nvml.c", self.stub_folder / stubs.DRIVER, "-Wl,--allow-multiple-definition"]
        nvml = self.compile("libnvidia-ml.so.1", "nvml_on_mig.c", *rest)
        env = {**SMALL_CARD, "LD_LIBRARY_PATH": f"{self.stub_folder}:{nvml.parent}"}
        result = self.run_program("torch_out_of_memory.py", env=env, status=1)
        self.assertIn("NVML_SUCCESS == r INTERNAL ASSERT FAILED", result.stderr)
        self.assert_out_of_memory(result.process)

    def test_a_setting_that_came_too_late_is_not_taken_to_be_on(self) -> None:
        name, value = "PYTORCH_ALLOC_CONF", "expandable_segments:True"
        process = self.run_program(REFUSALS, "holes", f"{name}={value}", env=SMALL_CARD, status=1).process
        self.assertIn(f"Set {name}={value} before the program starts", process["findings"][0]["advice"])
        self.run_program(REFUSALS, "holes", env={**SMALL_CARD, name: value})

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


class NewestPyTorch(OnTheSimulator):
    environment = TORCH_NEWEST

    def with_own_allocator(self, mode: str, status: int = 0) -> harness.Result:
        libraries = [self.stub_folder / name for name in (stubs.DRIVER, "libcudart.so")]
        library = self.compile("liballocators.so", "torch_allocators.c", *libraries)
        env = {**SMALL_CARD, "PYTHONPATH": harness.PACKAGE_PATH}
        return self.run_program(OWN_ALLOCATOR, str(library), mode, env=env, status=status)

    def test_tensors_count_once_whatever_gave_their_memory(self) -> None:
        process = self.with_own_allocator("kinds").process
        self.assertEqual((process["verdict"], process["blind_spots"]), ("healthy", []))
        figures = mib(process["devices"][0], "peak", "pool_live", "pool_reserved", "cuda_peak", "managed")
        self.assertEqual(figures, [600, 600, 700, 700, 20])

    def test_a_request_that_is_refused_before_cuda_is_asked(self) -> None:
        env = {**SMALL_CARD, "PYTORCH_ALLOC_CONF": "throw_on_cudamalloc_oom:True"}
        result = self.run_program(REFUSALS, "twice", env=env, status=1)
        self.assertIn("preemptively", result.stderr)
        (error,) = result.process["out_of_memory"]
        self.assertEqual((result.process["verdict"], error["request_bytes"]), ("oom-working-set", 600 * MIB))

    def test_the_option_that_an_optimizer_is_told_to_take_cures_it(self) -> None:
        for optimizer, option in [("Adam", "fused=True"), ("RMSprop", "foreach=False")]:
            with self.subTest(optimizer):
                process = self.run_program(REFUSALS, optimizer, env=SMALL_CARD, status=1).process
                self.assertIn(f"Pass {option}.", " ".join(it["text"] for it in process["findings"][0]["remedies"]))
                self.run_program(REFUSALS, optimizer, option, env=SMALL_CARD)

    def test_sdpa_is_advised_only_for_a_model_that_has_it(self) -> None:
        package = harness.temporary_folder() / "site-packages" / "transformers"
        package.mkdir(parents=True)
        shutil.copy(PROGRAMS / "transformers_stand_in.py", package / "__init__.py")
        for has_sdpa in (True, False):
            env = {**SMALL_CARD, "PYTHONPATH": package.parent}
            (finding, *_) = self.run_program(REFUSALS, "attention", str(has_sdpa), env=env, status=1).process[
                "findings"
            ]
            self.assertEqual("attn_implementation" in json.dumps(finding["remedies"]), has_sdpa)

    def test_sleeping_tensors_are_off_the_card(self) -> None:
        steps = dict(map(json.loads, self.with_own_allocator("sleep").stdout.splitlines()))
        for step, expected, rows in [
            ("asleep", [300, 402, 300, 402], {"arrays": 300}),
            ("awake", [402, 0, 420, 402], {"arrays": 402, "cache": 18}),
            ("freed in its sleep", [302, 0, 420, 402], {"arrays": 302, "cache": 118}),
            ("range reused", [100, 302, 100, 402], {"blocks": 100}),
        ]:
            with self.subTest(step):
                device = steps[step]
                self.assertEqual(mib(device, "in_use", "asleep", "cuda", "peak"), expected)
                self.assertEqual({row["kind"]: row["bytes"] / MIB for row in device["card"]["rows"]}, rows)
                (at_peak,) = device["at_peak"]
                self.assert_place(at_peak, OWN_ALLOCATOR, "BLOCK")
                self.assertEqual(at_peak["bytes"], 402 * MIB)

    def test_sleep_hides_no_leak(self) -> None:
        leak = self.only_leak(self.with_own_allocator("leak").process, OWN_ALLOCATOR)
        self.assertEqual((leak["blocks"], leak["bytes"]), (100, 100 * MIB))

    def test_no_room_to_wake(self) -> None:
        (error,) = self.with_own_allocator("no-room-to-wake", status=2).process["out_of_memory"]
        self.assertEqual(mib(error, "request", "in_use", "cached"), [600, 700, 0])

    def test_an_allocator_that_exits_when_it_is_refused(self) -> None:
        process = self.with_own_allocator("exits", status=1).process
        (error,) = process["out_of_memory"]
        self.assertEqual((process["verdict"], mib(error, "request", "in_use")), ("oom-working-set", [400, 800]))
        self.assert_place(error, OWN_ALLOCATOR, "BLOCK")

    def test_caching_is_told_by_what_pytorch_does_even_through_a_wrapper(self) -> None:
        wrapper = self.compile("libwrapper.so", "malloc_wrapper.c")
        env = {"PYTORCH_NO_CUDA_MEMORY_CACHING": "true", "LD_PRELOAD": f"{wrapper}:{harness.LIBRARY}"}
        (device,) = self.run_program("torch_caching_switched.py", env=env).process["devices"]
        self.assertEqual(mib(device, "peak", "pool_peak", "cuda_peak"), [500, 500, 500])


# The loader would run it too, with no environment.
del OnTheSimulator


class PyTorch1(PyTorchCase):
    """This wheel carries NVIDIA's runtime inside it, which needs a real driver, so no CUDA tensor is made here."""

    environment = TORCH_1

    def test_hooks_fit_the_wheel(self) -> None:
        self.check_hooks_fit_the_wheel()

    def test_cpu_backward_is_unharmed(self) -> None:
        self.check_cpu_backward_is_unharmed()
