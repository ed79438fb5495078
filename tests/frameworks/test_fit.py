"""Shapes, modules and `gpuleak fit`, against the real PyTorch allocator."""

import json
import sys

from framework_case import PROGRAMS, TIMEOUT_S
from support import harness
from support.checks.fit import own_home
from support.harness import MIB
from test_pytorch import SMALL_CARD, TORCH_2, TORCH_2_8, TORCH_NEWEST, PyTorchCase

sys.path.append(str(harness.ROOT / "bench"))
import fit_trials  # noqa: E402

PROGRAM = "torch_training.py"
HAZARDS = "torch_fit_hazards.py"
EXPANDABLE = {"PYTORCH_ALLOC_CONF": "expandable_segments:True"}


def by(name, rows):
    return {row[name]: row["bytes"] for row in rows}


class FitCase(PyTorchCase):
    def fit(self, *options, status, launcher=(), program=(PROGRAM,), **settings):
        script = [PROGRAMS / program[0], *program[1:]]
        command = [harness.GPULEAK, "fit", "--steps", "3", *options, "--", self.environment.python, *launcher, *script]
        env = {"LD_PRELOAD": None, "LD_LIBRARY_PATH": self.stub_folder, **settings}
        result = harness.run(command, env=env, timeout=TIMEOUT_S)
        self.assertEqual(result.status, status, result.stdout + result.stderr)
        self.assertNotIn("finished", result.stdout + result.stderr)
        return result

    def answer(self, *options, status, **settings):
        (process,) = json.loads(self.fit("--json", *options, status=status, **settings).stdout)["processes"]
        return process["fit"]

    def assert_is_about_the_largest(self, batch, program=(PROGRAM,)):
        self.run_program(*program, env={"BATCH": str(batch)})
        failed = self.run_program(*program, env={"BATCH": str(batch * 100 // 85 + 1)}, status=1)
        self.assertIn("OutOfMemoryError", failed.stderr)


class NewestPyTorch(FitCase):
    environment = TORCH_NEWEST

    def test_the_batch_that_is_named_runs(self):
        fit = self.answer(status=23, BATCH="256")
        self.assertEqual((fit["batch"], fit["limit_bytes"] // MIB), (256, 600))
        self.assert_is_about_the_largest(fit["fits_batch"])

    def test_every_kind_of_cap_is_lifted(self):
        share = "per_process_memory_fraction:0.01"
        for hazard, settings in [
            ("first-tensor", ""),
            ("none", share),
            ("none", f"{share},throw_on_cudamalloc_oom:True"),
        ]:
            with self.subTest(hazard=hazard, settings=settings):
                fit = self.answer(status=23, program=(HAZARDS, hazard), HELD_MIB="9000", PYTORCH_ALLOC_CONF=settings)
                self.assertEqual((fit["limit_bytes"] // MIB, fit["needs_bytes"] > 9000 * MIB), (81, True))

    def test_so_is_the_async_backends(self):
        settings = {"HELD_MIB": "100", "PYTORCH_ALLOC_CONF": "backend:cudaMallocAsync"}
        fit = self.answer(status=23, program=(HAZARDS, "first-tensor"), **settings)
        self.assertEqual((fit["limit_bytes"] // MIB, fit["needs_bytes"] > 100 * MIB), (81, True))


class PyTorch28(FitCase):
    environment = TORCH_2_8

    def test_the_program_stays_on_its_gpu(self):
        self.assertIn("devices ['cuda:0']", self.fit(status=0, program=(HAZARDS, "none")).stdout)


class Stopping(FitCase):
    environment = TORCH_2

    def test_the_program_unwinds_with_its_loans_and_leaves_no_checkpoint_even_for_a_later_trial(self):
        home = own_home()
        for _ in range(2):
            result = self.fit(status=23, program=(HAZARDS, "none"), HELD_MIB="2000", **SMALL_CARD, **home)
            self.assertEqual(result.stdout.splitlines()[1:4], ["resumes False", "finally", "atexit"])
            self.assertNotIn("Traceback", result.stderr)
            self.assertEqual([path.name for path in result.folder.iterdir()], ["gpuleak-out"])

    def test_a_slow_step_is_waited_for(self):
        slow, usual = (self.answer(status=0, program=(HAZARDS, hazard)) for hazard in ("slow", "none"))
        self.assertEqual((slow["steps"], slow["needs_bytes"]), (3, usual["needs_bytes"]))

    def test_no_answer_comes_from_a_step_that_did_not_finish(self):
        for hazard, options, cause in [("slow", ["--timeout", "20s"], "--timeout"), ("never-steps", [], "no step yet")]:
            with self.subTest(hazard):
                result = self.fit(*options, status=2, program=(HAZARDS, hazard))
                self.assertRegex(result.stdout, f"(?s)cannot tell.*{cause}")
                self.assertIsNone(harness.process_in(folder=result.folder)["fit"]["fits"])

    def test_it_ends_wherever_the_work_runs(self):
        for hazard, status in [("server", 0), ("thread", 23), ("inference-thread", 0)]:
            with self.subTest(hazard):
                self.assertEqual(self.answer(status=status, program=(HAZARDS, hazard))["batch"], 40000)


class PyTorch2(FitCase):
    environment = TORCH_2

    def test_a_report_says_what_the_memory_is(self):
        process = self.run_program(PROGRAM, env={"BATCH": "32"}).process
        self.assertEqual((process["verdict"], process["observations"]), ("healthy", []))
        (device,) = process["devices"]
        makeup, logits_bytes = device["peak_makeup"], 32 * 100 * 2000 * 4
        named = [row["bytes"] for row in makeup["by_shape"] if row["shape"] or row["workspace"]]
        self.assertGreater(sum(named), 0.9 * device["peak_bytes"])
        self.assertEqual(makeup["by_module"][0]["name"], "layers.*.mlp")
        largest = makeup["by_shape"][0]
        self.assertEqual((largest["shape"], largest["dtype"], largest["count"]), ([3200, 2000], "float32", 3))
        purposes = by("purpose", makeup["by_purpose"])
        self.assertEqual(max(purposes, key=purposes.get), "saved-activations")
        self.assertAlmostEqual(purposes["loss"] / logits_bytes, 3, delta=0.2)

    def test_a_failed_first_step_gets_a_shape_and_no_number(self):
        process = self.run_program(PROGRAM, env={"BATCH": "256"}, status=1).process
        (error,) = process["out_of_memory"]
        self.assertEqual((error["shape"][-1], error["dtype"]), (1024, "float32"))
        self.assertEqual((process["fit"]["fits_share"], process["fit"]["needs_bytes"]), (None, None))
        self.assertRegex(process["findings"][0]["advice"], f"gpuleak fit .*{PROGRAM}")

    def test_a_share_from_an_earlier_step_runs(self):
        lengths = {"LENGTHS": "50 60 100 60 300 60"}
        share = self.run_program(PROGRAM, env={"BATCH": "64", **lengths}, status=1).process["fit"]["fits_share"]
        self.run_program(PROGRAM, env={"BATCH": str(int(64 * share)), **lengths})

    def test_a_job_that_fits_is_told_how_far_it_could_grow_up_to_twice(self):
        self.assertEqual(self.answer(status=0, BATCH="8")["fits_batch"], 16)
        self.assert_is_about_the_largest(self.answer(status=0, BATCH="64")["fits_batch"])

    def test_another_card(self):
        self.assertEqual(self.answer("--memory", "8G", status=0, BATCH="256")["fits_batch"], 512)

    def test_kinds_of_loop(self):
        batches = dict(evaluates_first=400, adversarial=300, contrastive=12000, without_modules=256, generates=1500)
        for loop, batch in batches.items():
            with self.subTest(loop):
                fit = self.answer(status=23, program=("torch_loops.py", loop), BATCH=str(batch))
                self.assertEqual(fit["batch"], batch)
                self.assertLess(fit["lent_bytes"], fit["needs_bytes"])
                self.assert_is_about_the_largest(fit["fits_batch"], ("torch_loops.py", loop))

    def test_the_rank_that_needs_most_answers_for_all(self):
        port = harness.free_port()
        launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", f"--master-port={port}"]
        # That rank first uses the card after the other has been stopped.
        result = self.fit(status=23, launcher=launcher, BATCH="64", DELAY_PER_RANK="12")
        self.assertRegex(result.stdout, "rank 1.* Batch 128 does not fit")

    def check(self, model, batch, remedies, env=None, **job):
        """The answer is right, and has these remedies among those that are enough."""
        job, python = {"model": model, "batch": batch, "cudnn": False, **job}, self.environment.python
        plain = {"LD_PRELOAD": None, "LD_LIBRARY_PATH": self.stub_folder, "PYTHONWARNINGS": "ignore"}
        with fit_trials.Reruns(python, harness.environment({**plain, **(env or {})})) as reruns:
            trial = fit_trials.check(fit_trials.ask(python, reruns.environment, job), job, reruns)
        self.assertEqual((trial.fit["batch"], list(trial.mistakes())), (batch, []))
        self.assertLessEqual(set(remedies), {remedy["kind"] for remedy, _ in trial.applied})
        return trial.fit

    def test_remedies_for_activations(self):
        self.check("mlp", 16384, ["batch", "accumulation", "checkpointing", "precision"], cap_bytes=1550 * MIB)

    def test_an_optimizer_that_no_batch_makes_room_for(self):
        self.assertEqual(self.check("wide", 512, ["optimizer-temporaries"], cap_bytes=1050 * MIB)["fits_share"], 0)

    def test_inference_with_gradients(self):
        self.check("transformer", 96, ["batch", "no-grad"], cap_bytes=1000 * MIB, loop="infer")

    def test_a_recurrent_model_with_accumulation(self):
        self.check("lstm", 256, ["batch", "accumulation"], cap_bytes=800 * MIB, accumulation=2)

    def test_inputs_of_varying_length_on_a_full_card(self):
        fit = self.check("varying", 96, ["batch"], env={"SIM_CARD_BYTES": str(1600 * MIB)})
        self.assertGreater(fit["lent_bytes"], 1000 * MIB)
        self.assertIn("vary", fit["caveats"][0])

    def test_a_model_whose_first_operator_takes_a_workspace(self):
        self.check("convnet", 128, ["batch"], cap_bytes=500 * MIB)

    def test_expandable_segments_on_a_full_card(self):
        fit = self.check("unet", 96, ["batch"], env={"SIM_CARD_BYTES": str(1400 * MIB), **EXPANDABLE})
        self.assertGreater(fit["lent_bytes"], 500 * MIB)
