"""gpuleak.mark, report and no_leaks."""

import sys
import unittest

from support.harness import PACKAGE_PATH, PROGRAMS, line_of, run


def use(how, **env):
    return run([sys.executable, PROGRAMS / "python_api.py", how], env={"PYTHONPATH": PACKAGE_PATH, **env})


class PythonApi(unittest.TestCase):
    def test_a_leak_names_its_line(self):
        line = line_of("python_api.py", "ALLOCATES")
        for how in ("leak", "garbage_from_before", "leak_after_deletion"):
            with self.subTest(how):
                self.assertRegex(use(how).stderr, rf"LeakError: 3 MiB of GPU memory was left behind:\n.*api.py:{line} ")

    def test_look_alikes_pass(self):
        for how in ("cycle", "replace"):
            with self.subTest(how):
                result = use(how)
                self.assertEqual(result.status, 0, result.stderr)

    def test_another_error_passes_through(self):
        result = use("other_error")
        self.assertEqual(("KeyError" in result.stderr, "LeakError" in result.stderr), (True, False))

    def test_report_and_marks(self):
        result = use("report")
        self.assertRegex(result.stdout, "^unknown\nleak True\ngpuleak: LEAK on GPU 0: 200 MiB")
        marks = [(mark["name"], mark["allocations"]) for mark in result.process["marks"]]
        self.assertEqual(marks, [("before CUDA", 0), ("é\\0\x1b", 200)])

    def test_python_may_end_while_a_daemon_thread_asks_for_a_report(self):
        result = run([sys.executable, PROGRAMS / "exit_during_walk.py"], env={"PYTHONPATH": PACKAGE_PATH})
        self.assertEqual(result.status, 0, result.stderr)

    def test_a_mark_alone_starts_no_recording(self):
        result = use("nothing")
        self.assertEqual((result.status, result.stderr, list(result.folder.iterdir())), (0, "", []))

    def test_without_the_library_a_check_refuses_to_pass(self):
        self.assertEqual(use("nothing", LD_PRELOAD=None).status, 0)
        self.assertRegex(use("cycle", LD_PRELOAD=None).stderr, "NotWatchedError: .*gpuleak run")
