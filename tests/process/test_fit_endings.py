"""`gpuleak fit` ends what it started and nothing else, and lets it clean up."""

import contextlib
import os
import signal
import sys
import time
import unittest

from support import harness
from support.checks.fit import own_home
from support.harness import GPULEAK, PROGRAMS, is_running, wait_for

PROGRAM = f"{sys.executable} {PROGRAMS / 'cleans_up.py'}"
WRAPPER = f"trap 'echo trap' EXIT; {PROGRAM} | cat; echo next command"


class Endings(unittest.TestCase):
    @contextlib.contextmanager
    def started(self, script, *options):
        env = {"LD_PRELOAD": None, **own_home()}
        with harness.start([GPULEAK, "fit", *options, "bash", "-c", script], env=env) as running:
            running.wait_until_ready()
            program = int(running.child.stdout.readline())
            yield running
            wait_for(lambda: not is_running(program) and not os.listdir(env["TMPDIR"]))

    def test_the_program_and_its_wrapper_clean_up_and_go_no_further(self):
        with self.started(WRAPPER, "--timeout", "3s") as running:
            result = running.finish()
        self.assertEqual((result.status, result.stdout.split()[:3]), (2, ["finally", "atexit", "trap"]))
        self.assertNotIn("next command", result.stdout)
        self.assertIn("The time ran out", result.stdout)

    def test_the_recording_has_the_signal_that_was_sent(self):
        native = [harness.build_with_driver("many_sites.c"), 1, 1, 1, "wait"]
        for program, number in (native, signal.SIGTERM), (PROGRAM.split(), signal.SIGINT):
            command = [GPULEAK, "fit", "--timeout", "3s", *program]
            with self.subTest(number), harness.start(command, env={"LD_PRELOAD": None, **own_home()}) as running:
                running.child.wait()
                self.assertEqual(harness.process_in(folder=running.finish().folder)["end"]["signal"], number)

    def test_they_do_so_when_fit_is_killed_or_interrupted(self):
        for number in (signal.SIGKILL, signal.SIGTERM, signal.SIGINT):
            with self.subTest(number), self.started(WRAPPER) as running:
                running.child.send_signal(number)
                result = running.finish()
                self.assertEqual((result.status, result.stdout.split()), (-number, ["finally", "atexit", "trap"]))

    def test_ctrl_c_reaches_the_program_once(self):
        with self.started(PROGRAM) as running:
            os.killpg(running.child.pid, signal.SIGINT)
            self.assertEqual(running.finish().stdout.split(), ["finally", "atexit"])

    def test_fit_does_not_wait_for_a_program_that_ignores_ctrl_c(self):
        with self.started(f"{PROGRAM} stubborn; true") as running:
            began = time.monotonic()
            running.child.send_signal(signal.SIGINT)
            running.child.wait()
            # The program is killed after 3.5 s.
            self.assertLess(time.monotonic() - began, 3)

    def test_the_program_dies_with_the_whole_group(self):
        with self.started(f"setsid -w {PROGRAM}; true") as running:
            os.killpg(running.child.pid, signal.SIGKILL)

    def test_what_the_calling_shell_started_lives_on(self):
        script = f"sleep 100 > /dev/null 2>&1 & echo $!; exec {GPULEAK} fit true 2> >(tee log > /dev/null)"
        result = harness.run(["bash", "-c", script], env={"LD_PRELOAD": None})
        self.assertTrue(is_running(int(result.stdout)))
        os.kill(int(result.stdout), signal.SIGKILL)
        wait_for(lambda: "before it used CUDA" in (result.folder / "log").read_text())
