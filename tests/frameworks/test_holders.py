"""What keeps real PyTorch tensors alive."""

from __future__ import annotations

import test_pytorch
from support import harness

PROGRAM = "torch_holders.py"


class Holders(test_pytorch.PyTorchCase):
    environment = test_pytorch.TORCH_2

    def assert_held_by(self, process: harness.Json, verdict: str, path: str) -> None:
        self.assertEqual(process["verdict"], verdict)
        self.assertEqual(process["findings"][0]["held_by"][:1], [path], process["findings"])

    def check_leak(self, way: str, path: str) -> None:
        self.assert_held_by(self.run_program(PROGRAM, way).process, "leak", path)

    def run_out(self, way: str) -> harness.Json:
        return self.run_program(PROGRAM, way, env=test_pytorch.SMALL_CARD, status=1).process

    def test_global_list(self) -> None:
        self.check_leak("global_list", "history[*]")

    def test_attribute(self) -> None:
        self.check_leak("attribute", "trainer.samples[*]")

    def test_local_of_a_function_that_has_returned(self) -> None:
        self.check_leak("main", "main() -> results[*]")

    def test_gradients(self) -> None:
        for way in ["gradients", "gradients_behind_a_big_heap"]:
            with self.subTest(way):
                # The finding would also get the holder from a trial, so the gradients' own site is checked.
                sites = [site for site in self.run_program(PROGRAM, way).process["sites"] if not site["segment"]]
                self.assertEqual(max(sites, key=lambda site: site["live_bytes"])["held_by"], ["history[*]"])

    def test_saved_exceptions(self) -> None:
        self.check_leak("saved_exceptions", "failures[*] -> serve() -> decoded")

    def test_cache(self) -> None:
        self.check_leak("cache", "mask[*]")

    def test_graphs_behind_a_list_of_losses(self) -> None:
        self.check_leak("list_of_losses", "losses[*]")

    def test_graph_behind_a_running_sum(self) -> None:
        self.check_leak("running_sum", "total")

    def test_cycles(self) -> None:
        self.check_leak("cycles", "a reference cycle -> Ring.data")

    def test_retry_inside_except(self) -> None:
        path = "an earlier exception -> attempt() -> activations"
        self.assert_held_by(self.run_out("retry_inside_except"), "oom-retained", path)

    def test_an_exception_that_native_code_keeps(self) -> None:
        program, card = "torch_late_import.py", test_pytorch.SMALL_CARD
        process = self.run_program(program, "late", env=card, status=1).process
        self.assert_held_by(process, "oom-retained", "an ImportError in native code -> prepare() -> scratch")
        self.assertIn("import that at the top", process["findings"][0]["advice"])
        self.run_program(program, "early", env=card)

    def test_uncollected_cycle(self) -> None:
        self.assert_held_by(self.run_out("uncollected_cycle"), "oom-retained", "a reference cycle -> Ring.data")

    def test_an_errors_own_traceback_is_not_retention(self) -> None:
        self.assertRegex(self.run_out("ordinary_error")["verdict"], "^oom-(?!retained)")

    def test_overrides_and_hooks_are_not_called(self) -> None:
        result = self.run_program(PROGRAM, "overrides")
        self.assertEqual(result.stdout, "by the walk: []\nby the program: 1\n")
        self.assert_held_by(result.process, "leak", "history[*]")
