"""The inference servers' recordings from a real GPU get the right answers. `gpu-servers --save` renews them."""

import sys
import unittest

from support import case_recordings
from support.case_labels import Run
from support.harness import ROOT, line_of, process_in, temporary_folder

sys.path.append(str(ROOT / "tests" / "gpu"))
from servers import RECORDINGS, SERVERS  # noqa: E402

FIXES = {"vllm": "Use --kv-cache-memory-bytes", "llama.cpp": "Use -c", "onnxruntime": "Raise gpu_mem_limit to"}


def replay(server, start):
    path, truths = case_recordings.unpack(Run(server.leak_source, start), temporary_folder(), RECORDINGS)
    return process_in(path), truths


class Servers(unittest.TestCase):
    def test_a_healthy_one_agrees_with_its_log(self):
        for name, server in SERVERS.items():
            with self.subTest(name):
                process, (logged,) = replay(server, "watched")
                self.assertEqual((process["verdict"], process["warned_at_seconds"]), ("healthy", None))
                self.assertEqual(logged.keys(), server.logged.keys())
                self.assertEqual(server.disagreements(process, logged), [])

    def test_a_planted_leak_has_its_line(self):
        for name, server in SERVERS.items():
            with self.subTest(name):
                process, _ = replay(server, "leaking")
                first, source = process["findings"][0], server.leak_source
                self.assertEqual(
                    (process["verdict"], first["file"].rpartition("/")[2], first["line"]),
                    ("leak", source.name, line_of(source, "LEAK")),
                )

    def test_too_large_a_setting_gets_a_value(self):
        for name, server in SERVERS.items():
            with self.subTest(name):
                process, _ = replay(server, "too-large")
                self.assertRegex(process["findings"][0]["remedies"][0]["text"], rf"^{FIXES[name]} \d+")
