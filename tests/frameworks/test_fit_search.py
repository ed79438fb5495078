"""`gpuleak fit` finds the largest value of a setting, and sees the step that matters."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

from framework_case import PROGRAMS, TIMEOUT_S
from support import harness
from test_pytorch import SMALL_CARD, TORCH_2, PyTorchCase

SETTINGS, PHASES = "torch_settings.py", "torch_phases.py"


class SearchCase(PyTorchCase):
    environment = TORCH_2

    def fit(self, options, program, *arguments, status=23, launcher=(), folder=None, **settings):
        script = [self.environment.python, *launcher, PROGRAMS / program, *arguments]
        env = {"LD_PRELOAD": None, "LD_LIBRARY_PATH": self.stub_folder, **SMALL_CARD, **settings}
        command = [harness.GPULEAK, "fit", "--json", *options, "--", *script]
        self.result = harness.run(command, env=env, folder=folder, timeout=TIMEOUT_S)
        self.assertEqual(self.result.status, status, self.result.stdout[-2000:] + self.result.stderr)
        return json.loads(self.result.stdout)["processes"][-1]["fit"]


class Varying(SearchCase):
    def check(self, name, given, unit=1):
        """The value has run, and one that is a ninth larger does not."""
        fit = self.fit(["--vary", name], SETTINGS, f"--{name}", str(given))
        self.assertEqual((fit["varied"], fit["tried"], fit["lent_bytes"], fit["runs"] <= 5), (name, True, 0, True))
        larger = -(-(fit["fits_value"] * 10 // 9 + 1) // unit) * unit
        failed = self.run_program(SETTINGS, f"--{name}", str(larger), env=SMALL_CARD, status=1)
        self.assertIn("OutOfMemoryError", failed.stderr)
        return fit

    def test_a_length_whose_attention_is_its_square(self):
        fit = self.check("length", 2048)
        true_bytes = self.run_program(SETTINGS, "--length", "2048").process["devices"][0]["peak_bytes"]
        self.assertAlmostEqual(fit["needs_bytes"] / true_bytes, 1, delta=0.03)
        self.assertEqual(harness.process_in(folder=self.result.folder)["fit"], fit)

    def test_a_resolution(self):
        self.check("side", 256, unit=4)

    def test_a_width_that_must_be_a_multiple_of_eight(self):
        kinds = [remedy["kind"] for remedy in self.check("width", 1536, unit=8)["remedies"] if remedy["enough"]]
        self.assertEqual(kinds[0], "setting")

    def test_layers_which_add_tensors(self):
        self.check("layers", 128)

    def test_a_lone_batch_is_varied_unasked_and_under_a_cap(self):
        fit = self.fit([], "torch_training.py", "--batch_size=256", BATCH="64", status=0)
        self.assertIn("varying batch_size", self.result.stderr)
        self.assertIn("did not change the peak", " ".join(fit["caveats"]))
        self.assertEqual(fit["limit_bytes"] >> 20, 600)

    def test_a_variable_under_torchrun(self):
        launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", f"--master-port={harness.free_port()}"]
        options = ["--vary", "BATCH", "--steps", "3"]
        fit = self.fit(options, "torch_training.py", launcher=launcher, BATCH="128", SIM_CARD_BYTES=None)
        self.run_program("torch_training.py", env={"BATCH": str(fit["fits_value"] * 2)})
        self.run_program("torch_training.py", env={"BATCH": str(fit["fits_value"] * 20 // 9 + 2)}, status=1)

    def test_ranks_that_share_a_card_have_the_same_room_in_a_search_as_in_one_run(self):
        def limit_bytes(*options):
            launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", f"--master-port={harness.free_port()}"]
            fit = self.fit([*options, "--steps", "3"], SETTINGS, "--length", "64", launcher=launcher, status=0, N="8")
            return fit["limit_bytes"]

        # Simulated ranks do not see each other's memory, so a share depends on what they hold. N does not change that.
        self.assertAlmostEqual(limit_bytes("--vary", "N") / limit_bytes(), 1, delta=0.02)

    def test_another_cards_value_is_not_called_tried(self):
        fit = self.fit(["--vary", "length", "--memory", "8G"], SETTINGS, "--length", "1024", status=0)
        self.assertEqual((fit["tried"], fit["runs"]), (False, 2))
        self.run_program(SETTINGS, "--length", str(fit["fits_value"]))


class WaitingServer(SearchCase):
    def search(self, name, given):
        script = [self.environment.python, PROGRAMS / "torch_waiting_server.py", f"--{name}", given]
        env = {"LD_PRELOAD": None, "LD_LIBRARY_PATH": self.stub_folder, **SMALL_CARD}
        result = harness.run([harness.GPULEAK, "fit", "--json", "--vary", name, *script], env=env, timeout=TIMEOUT_S)
        self.assertNotIn("failed", result.stderr)
        return result.status, json.loads(result.stdout)["processes"][0]["fit"]

    def test_only_a_setting_that_sizes_what_it_loads_gets_an_answer(self):
        # Each run waits for half a minute, so the searches go side by side.
        with ThreadPoolExecutor() as pool:
            (status, fit), *others = pool.map(self.search, ["slots", "timeout", "batch"], ["64", "8", "8"])
        # Of the cap of 600 MiB, the model's segments take 22 and a slot 16.
        self.assertEqual((status, fit["tried"], 33 <= fit["fits_value"] <= 37), (23, True, True), fit["fits_value"])
        self.assertIn("as for a request, is not measured", " ".join(fit["caveats"]))
        for status, fit in others:
            self.assertEqual((status, fit["fits"]), (2, None))
            self.assertIn("before it had done any work", " ".join(fit["caveats"]))


class Phases(SearchCase):
    def test_an_evaluation_after_cheap_steps(self):
        fit = self.fit([], PHASES, "evaluation", "2000")
        self.assertEqual([phase["kind"] for phase in fit["phases"]], ["set-up", "training", "evaluation"])
        self.assert_place(fit["phases"][2]["place"], PHASES, "EVALUATION")

    def test_a_late_step_is_named(self):
        self.assertEqual([it["step"] for it in self.fit([], PHASES, "late", "2000")["phases"]], [None, 10])

    def test_a_command_that_has_failed_is_never_said_to_fit(self):
        arguments = (PHASES, "slow-and-late", "2000")
        self.assertTrue(self.fit([], *arguments, status=0)["is_stopped"])
        folder = self.run_program(*arguments, env=SMALL_CARD, status=1).folder
        self.fit([], *arguments, folder=folder)
        short = self.fit(["--timeout", "19s", "--steps", "2"], *arguments, folder=folder, status=2)
        self.assertIn("did not get that far", short["caveats"][0])

    def test_one_run_names_a_batch_only_where_it_is_plain(self):
        self.assertEqual(self.fit([], PHASES, "sequence-first", "1000")["batch"], 1000)
        frames = self.fit([], PHASES, "frames", "5000")
        self.assertEqual((frames["batch"], frames["fits_batch"]), (None, None))
        self.run_program(PHASES, "frames", str(int(5000 * frames["fits_share"])), env=SMALL_CARD)


class Remedies(SearchCase):
    def test_sharding_is_priced_as_real_ranks_measure_it(self):
        remedies = [it for it in self.fit([], "torch_sharded.py")["remedies"] if it["kind"] == "sharding"]
        estimates = {re.search(r"over (\d+) cards", it["text"])[1]: it["peak_bytes"] for it in remedies}
        for cards in "248":
            with self.subTest(cards):
                true_bytes = int(self.run_program("torch_sharded.py", cards).stdout)
                self.assertAlmostEqual(estimates[cards] / true_bytes, 1, delta=0.12)

    def check_price(self, remedy, *arguments):
        peak_bytes = self.run_program(SETTINGS, *arguments, env=SMALL_CARD).process["devices"][0]["peak_bytes"]
        self.assertAlmostEqual(remedy["peak_bytes"] / peak_bytes, 1, delta=0.12)

    def test_a_loss_in_pieces_where_logits_fill_the_card(self):
        arguments = ["--words", "50000", "--length", "128", "--batch-size", "16"]
        remedy = next(
            it for it in self.fit(["--batch", "16"], SETTINGS, *arguments)["remedies"] if "Liger" in it["text"]
        )
        self.assertTrue(remedy["enough"])
        self.check_price(remedy, *arguments, "--apply", "chunked-loss")
        finding = self.run_program(SETTINGS, *arguments, env=SMALL_CARD, status=1).process["findings"][0]
        self.assertIn(remedy["text"], [it["text"] for it in finding["remedies"]])

    def test_changes_that_are_enough_only_together(self):
        arguments = ["--words", "50000", "--length", "1700", "--batch-size", "1"]
        first, *others = self.fit(["--batch", "1"], SETTINGS, *arguments)["remedies"]
        self.assertEqual((first["kind"], first["enough"]), ("combination", True))
        parts = [it for it in others if it["text"] in first["text"]]
        self.assertEqual([it["enough"] for it in parts], [False] * max(len(parts), 2))
        self.check_price(first, *arguments, "--apply", *(it["kind"] for it in parts))
