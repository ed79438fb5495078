"""Verdicts that rest on what launches and copies used, and leaks that come late or seldom."""

import contextlib
import sys
import time
import unittest

from support.harness import MIB, PROGRAMS, build_with_driver, gpuleak, line_of, process_in, run, start, wait_for

SOURCE = "uses.c"
SERVER = "server_leaks.c"


def report(shape, env=None):
    return run([build_with_driver(SOURCE), shape], env=env).process


def first(process):
    return process["verdict"], process["findings"][0]["line"], process["findings"][0]["bytes"]


class Piles(unittest.TestCase):
    def test_a_pile_that_nothing_reads_is_a_leak_though_it_is_freed_at_the_end(self):
        for shape in ["unread", "late", "early", "abruptly"]:
            with self.subTest(shape):
                process = report(shape)
                self.assertEqual(first(process), ("leak", line_of(SOURCE, "PILE"), 200 * MIB))
                self.assertEqual(process["confidence"], "high")

    def test_results_that_are_read_are_let_through_with_that_reason(self):
        for shape in ["summed", "copied", "late-summed", "early-summed", "early-copied", "summed-abruptly"]:
            with self.subTest(shape):
                process = report(shape)
                (growth,) = process["observations"]
                self.assertEqual((process["verdict"], process["confidence"]), ("healthy", "high"))
                self.assertEqual((growth["kind"], growth["line"]), ("growth", line_of(SOURCE, "PILE")))
                self.assertIn("was read once it was complete", growth["text"])

    def test_what_the_work_keeps_reading_is_no_leak_though_only_its_own_code_bounds_it(self):
        for shape, verdict in [("cache", "healthy"), ("replay", "healthy"), ("log", "leak")]:
            with self.subTest(shape):
                self.assertEqual(run([sys.executable, PROGRAMS / "own_bound.py", shape]).process["verdict"], verdict)

    def test_an_array_that_grows_by_copies_is_a_leak_unless_each_step_reads_it(self):
        verdict, line, kept_bytes = first(report("appended"))
        self.assertEqual((verdict, line), ("leak", line_of(SOURCE, "APPENDED")))
        self.assertAlmostEqual(kept_bytes, 200 * MIB, delta=10 * MIB)
        attended = report("attended")
        self.assertEqual(attended["verdict"], "healthy")
        self.assertAlmostEqual(attended["observations"][0]["bytes"], 200 * MIB, delta=10 * MIB)

    def test_growth_that_the_work_reads_is_no_leak_while_it_goes_on_or_after_a_kill(self):
        verdicts = {"array-read": "healthy", "pile-read": "healthy", "array": "leak", "pile": "leak"}
        with contextlib.ExitStack() as jobs:
            program = build_with_driver("still_growing.c")
            running = {shape: jobs.enter_context(start([program, shape])) for shape in verdicts}
            # A warning writes the report files. The others get as long as the leaks took, and one more check.
            wait_for(lambda: all(any(running[shape].report_folder.glob("*.json")) for shape in ["array", "pile"]))
            time.sleep(3)
            for job in running.values():
                job.child.kill()
            for shape, job in running.items():
                with self.subTest(shape):
                    self.assertEqual("LEAK" in job.finish().stderr, verdicts[shape] == "leak")
                    self.assertEqual(process_in(job.report_folder)["verdict"], verdicts[shape])

    def test_gpuleak_leaves_no_addresses_on_the_stack_for_a_kernel_to_be_given(self):
        for steps in [100, 400]:
            with self.subTest(steps):
                process = run([build_with_driver("unset_arguments.c"), steps]).process
                self.assertEqual((process["verdict"], process["confidence"]), ("leak", "high"))
                self.assertIn("no later step has read them", process["findings"][0]["evidence"])

    def test_pythons_shutdown_erases_no_read_however_slow_nvml_is(self):
        command = [sys.executable, PROGRAMS / "slow_shutdown.py"]
        for slow_ms in ["0", "100", "800"]:
            with self.subTest(slow_ms):
                process = run(command, env={"SIM_NVML_SLOW_MS": slow_ms}).process
                self.assertEqual(process["verdict"], "healthy")
                self.assertIn("was read once it was complete", process["observations"][0]["text"])

    def test_a_driver_that_hides_arguments_gives_a_verdict_with_less_confidence(self):
        process = report("unread", {"SIM_OLD_DRIVER": "1"})
        self.assertEqual((process["verdict"], process["confidence"]), ("leak", "low"))
        self.assertNotIn("reads them", process["findings"][0]["evidence"])


class IdleBlocks(unittest.TestCase):
    def test_an_idle_block_is_the_cause_of_running_out(self):
        process = report("idle")
        self.assertEqual(first(process), ("oom-retained", line_of(SOURCE, "TABLE"), 5000 * MIB))
        self.assertEqual([(it["kind"], it["enough"]) for it in process["findings"][0]["remedies"]], [("idle", True)])

    def test_a_block_in_use_is_not_idle_and_neither_is_one_whose_uses_are_hidden(self):
        self.assertEqual(report("needed")["verdict"], "oom-working-set")
        self.assertEqual(report("idle", {"SIM_OLD_DRIVER": "1"})["verdict"], "oom-working-set")

    def verdict_with(self, way, **env):
        result = run([build_with_driver("unusual_uses.c"), way], env=env)
        self.assertEqual(result.status, 0, result.stderr)
        return result.process["verdict"]

    def test_no_way_of_using_a_block_leaves_it_idle(self):
        self.assertEqual(self.verdict_with("none"), "oom-retained")
        copies = ["batch", "old-batch", "shaped-batch", "peer", "fill", "future"]
        uploads = ["deep-upload", "unified-upload", "batch-upload", "late-upload", "late-reupload"]
        for way in [*copies, *uploads, "texture", "exported", "extra"]:
            with self.subTest(way):
                self.assertEqual(self.verdict_with(way), "oom-working-set")

    def test_no_call_fails_on_purpose_where_a_tool_would_report_that(self):
        process = run([build_with_driver("unusual_uses.c"), "none"], env={"CUDA_LOG_FILE": "stderr"}).process
        self.assertEqual(process["verdict"], "oom-working-set")
        self.assertIn("CUDA_LOG_FILE", process["blind_spots"][0])


class Handles(unittest.TestCase):
    def test_streams_whose_number_levels_off_are_no_leak(self):
        process = report("early-streams")
        (growth,) = process["observations"]
        self.assertEqual((process["verdict"], growth["line"]), ("healthy", line_of(SOURCE, "STREAMS")))
        self.assertIn("their number levelled off", growth["text"])

    def test_streams_that_pile_up_are_a_leak_that_can_be_suppressed(self):
        result = run([build_with_driver(SOURCE), "streams"])
        self.assertEqual(first(result.process)[:2], ("leak", line_of(SOURCE, "STREAMS")))
        self.assertAlmostEqual(first(result.process)[2], 100 * MIB, delta=MIB)
        self.assertIn("cudaStreamDestroy", result.process["findings"][0]["advice"])
        self.assertEqual(gpuleak("check", folder=result.folder).status, 23)
        (result.folder / "known").write_text("leak:main\n")
        self.assertEqual(gpuleak("check", "--suppressions", "known", folder=result.folder).status, 0)


class Servers(unittest.TestCase):
    def test_a_leak_is_the_cause_however_old_the_job(self):
        for healthy in [1000, 3_000_000]:
            with self.subTest(healthy):
                process = run([build_with_driver(SERVER), "late", healthy]).process
                self.assertEqual(first(process)[:2], ("oom-leak", line_of(SERVER, "LEAKS")))

    def test_a_seldom_taken_error_path_leaks_and_one_that_is_never_taken_does_not(self):
        def verdicts(leaks, seeds):
            return [run([build_with_driver(SERVER), "random", seed, leaks]).process["verdict"] for seed in range(seeds)]

        self.assertEqual(verdicts(30, 30), ["leak"] * 30)
        self.assertEqual(verdicts(0, 3), ["healthy"] * 3)
