"""Each real-world case's recording from a real GPU gets the answer that the case's labels give."""

import unittest

from support import case_recordings
from support.case_labels import RECORDINGS, all_runs
from support.harness import gpuleak, process_in, temporary_folder

COLUMNS, ROWS = 120, 24


class Replay(unittest.TestCase):
    def __init__(self, case):
        super().__init__("check")
        self.case = case

    def __str__(self):
        return f"replay of {self.case.name}"

    def check(self):
        path, truths = case_recordings.unpack(self.case, temporary_folder())
        self.assertEqual(self.case.mistakes(process_in(path), truths, gpuleak("report", path).stdout), [])
        self.check_first_screen(gpuleak("for-python", "summary", path).stdout.splitlines())

    def check_first_screen(self, summary):
        self.assertEqual([line for line in summary if len(line) > COLUMNS], [])
        if "healthy" not in summary[0]:
            self.assertIn("Fix:", "\n".join(summary[:ROWS]))


class Recordings(unittest.TestCase):
    def test_each_belongs_to_a_case(self):
        self.assertEqual({path.stem for path in RECORDINGS.iterdir()}, {run.name for run in all_runs()})

    def test_a_scalar_does_not_hold_the_workspaces_of_its_line(self):
        run = next(run for run in all_runs() if run.source.stem == "torch_cuda_graph_replay")
        path, _ = case_recordings.unpack(run, temporary_folder())
        held_by = {line["source"].split()[0]: line["held_by"] for line in process_in(path)["devices"][0]["at_peak"]}
        self.assertEqual((held_by["loss"], held_by["model"]), ([], ["model"]))

    def test_only_gathered_memory_is_called_results_or_a_cache(self):
        reasons = {
            "torch_one_call_collects_results": ["it was read once it was complete"],
            "torch_quantise_layer_by_layer": ["it was read once it was complete"],
            "torch_server_forgets_requests-MODE-lru": ["it levelled off while its loop went on, as a cache does"],
            # An optimizer's state, a key-value cache, and one array in each thread.
            "jax_step_too_big-BATCH-4": [],
            "torch_server_too_many_jobs_at_once-fixed": [],
            "torch_earlier_error_starves_jobs": [],
            "torch_earlier_error_starves_jobs-fixed": [],
        }
        found = {}
        for run in (run for run in all_runs() if run.name in reasons):
            path, _ = case_recordings.unpack(run, temporary_folder())
            texts = [it["text"] for it in process_in(path)["observations"] if it["kind"] == "growth"]
            found[run.name] = [text.partition("No leak: ")[2].partition(".")[0] for text in texts]
        self.assertEqual(found, reasons)


def load_tests(loader, _tests, _pattern):
    return unittest.TestSuite([*map(Replay, all_runs()), loader.loadTestsFromTestCase(Recordings)])
