"""Each of the yardstick's recordings from a real GPU gets the answer that is known by construction."""

import unittest

from support.harness import GPULEAK, process_in, temporary_folder
from yardstick.judging import replay
from yardstick.outcomes import RECORDINGS
from yardstick.programs import HERE
from yardstick.runs import all_runs

RUNS = all_runs()
KNOWN_MISSES = {line.split()[0] for line in (HERE / "known_misses.txt").read_text().splitlines() if line[:1].isalpha()}


class Replay(unittest.TestCase):
    def __init__(self, case):
        super().__init__("check")
        self.case = case

    def __str__(self):
        return f"replay of {self.case.name}"

    def check(self):
        result = replay(self.case, temporary_folder(), RECORDINGS, GPULEAK)
        self.assertEqual(result.trouble, "")
        if self.case.name in KNOWN_MISSES:
            self.assertTrue(result.misses, "it is right now: take it out of known_misses.txt")
        else:
            self.assertEqual(result.misses, [])


class Remarks(unittest.TestCase):
    def remarks(self, name):
        folder = temporary_folder()
        replay(next(run for run in RUNS if run.name == name), folder, RECORDINGS, GPULEAK)
        return " ".join(it["text"] for it in process_in(folder / f"{name}.gpuleak")["observations"])

    def test_a_window_of_48_mib_is_that_large_when_full_however_it_is_filled(self):
        for change in "docstring", "main", "many_lines", "thread":
            with self.subTest(change):
                remarks = self.remarks(f"plain_inference-harmless_window-{change}")
                # One more entry, of 4 MiB, is alive for a moment.
                self.assertRegex(remarks, "holds about (48|52) MiB when full")

    def test_there_is_no_advice_on_what_a_library_keeps_for_itself(self):
        # These are cuFFT's plans, and PyTorch's pool of streams.
        self.assertEqual([self.remarks("cupy_spectra"), self.remarks("torch_ddp-gradient_log")], ["", ""])


class Catalogue(unittest.TestCase):
    def test_each_program_compiles_and_each_fault_has_its_lines(self):
        for run in RUNS:
            with self.subTest(run.name):
                compile(run.code, run.file, "exec")
                self.assertTrue(run.verdict == "healthy" or run.blamed_lines and run.holder)

    def test_it_is_as_wide_as_promised(self):
        healthy, faults = ([run for run in RUNS if run.group == group] for group in ("healthy", "faults"))
        self.assertGreaterEqual(len(healthy), 50)
        self.assertGreaterEqual(len({name for run in healthy for name in run.driver.label("projects").split()}), 20)
        self.assertGreaterEqual(len(faults), 150)
        self.assertEqual({run.fault.path for run in faults}, set((HERE / "faults").glob("*.py")))
        self.assertAlmostEqual(sum(run.is_set_aside for run in RUNS) / len(RUNS), 1 / 3, delta=0.05)

    def test_each_recording_and_known_miss_belongs_to_one_run(self):
        names = {run.name for run in RUNS}
        self.assertEqual(len(names), len(RUNS))
        self.assertEqual(({path.stem for path in RECORDINGS.glob("*.xz")} | KNOWN_MISSES) - names, set())


def load_tests(loader, _tests, _pattern):
    return unittest.TestSuite([*map(Replay, RUNS), *map(loader.loadTestsFromTestCase, [Remarks, Catalogue])])
