"""Recordings that no writer would make, built word by word as crates/recording/src/layout.rs describes."""

from __future__ import annotations

import json
import os
import struct
import subprocess
import threading
import unittest
from collections.abc import Sequence
from pathlib import Path

from support.harness import GPULEAK, MIB, TIMEOUT_S, temporary_folder

TEXT, PYTHON_FRAME, PYTHON_STACK, NATIVE_STACK, ACCOUNT, SITE, NOTE, CRASH = 2, 3, 4, 5, 6, 7, 9, 10
HEADER_WORDS, COMMITTED, IS_COPY, CLOCK = 32, 2, 6, 8
PYTORCH = 1
COMMANDS = [
    ["report"],
    ["report", "--json"],
    ["report", "--html", "page.html"],
    ["check"],
    ["ls"],
    ["diff", "."],
    ["export", "--format", "prometheus"],
    ["export", "--format", "pytorch", "--output", "snapshot"],
    ["export", "--format", "pprof", "--output", "profile"],
]


def words(*values: int) -> bytes:
    return struct.pack(f"<{len(values)}Q", *values)


def checksum(data: bytes) -> int:
    total = 0xCBF29CE484222325
    for byte in data:
        total = (total ^ byte) * 0x100000001B3 & (1 << 64) - 1
    return total


def note_record(kind: str, content: object) -> bytes:
    data = json.dumps({kind: content}, separators=(",", ":")).encode()
    body = words(checksum(data), len(data)) + data + bytes(-len(data) % 8)
    return words(NOTE | (1 + len(body) // 8) << 32) + body


class Forgery:
    def __init__(self, **process: object) -> None:
        self.header = {0: int.from_bytes(b"GPULEAK\0", "little"), 1: 1, CLOCK: 1000}
        self.records = bytearray()
        self.note("process", {"pid": 1, "folder": "/", "started_unix_ms": 1 << 50, **process})
        self.account = self.add(ACCOUNT, bytes(56))

    def add(self, kind: int, body: bytes, times: int = 1) -> int:
        offset, body = HEADER_WORDS + len(self.records) // 8, body + bytes(-len(body) % 8)
        self.records += (words(kind | (1 + len(body) // 8) << 32) + body) * times
        return offset

    def note(self, kind: str, content: object, times: int = 1) -> int:
        return self.add(NOTE, note_record(kind, content)[8:], times)

    def text(self, text: str) -> int:
        return self.add(TEXT, words(len(text.encode())) + text.encode())

    def frame(self, file: int, function: int, line: int = 1) -> int:
        return self.add(PYTHON_FRAME, words(file | function << 32, line))

    def stack(self, frames: Sequence[int]) -> int:
        return self.add(PYTHON_STACK, struct.pack(f"<{len(frames)}I", *frames))

    def site(
        self, python: int = 0, native: int = 0, *,
        size: int = MIB, device: int = 0, layer: int = PYTORCH, times: int = 1,
    ) -> int:
        amounts = {3: size, 4: 1, 5: size, 6: 1, 8: size}
        fields = {1: layer | device << 24, 2: self.account, **amounts, 26: python, 27: native}
        return self.add(SITE, words(*(fields.get(index, 0) for index in range(1, 32))), times)

    def site_at(self, file: str | Path) -> int:
        return self.site(self.stack([self.frame(self.text(str(file)), self.text("main"))]))

    def save(self) -> Path:
        header = {COMMITTED: HEADER_WORDS + len(self.records) // 8, **self.header}
        path = temporary_folder() / "forged.gpuleak"
        path.write_bytes(words(*(header.get(index, 0) for index in range(HEADER_WORDS))) + self.records)
        return path


class BoundedCase(unittest.TestCase):
    def assert_bounded(self, path: Path) -> None:
        """Every command answers within 1 GiB and 10 s of CPU time, which a busy machine does not stretch."""
        for command in COMMANDS:
            with self.subTest(command), open(path.with_name("stderr"), "w+b") as stderr:
                child = subprocess.Popen(
                    [GPULEAK, *command, "."], cwd=path.parent, stdout=subprocess.DEVNULL, stderr=stderr
                )
                deadline = threading.Timer(TIMEOUT_S, child.kill)
                deadline.start()
                _, status, usage = os.wait4(child.pid, 0)
                deadline.cancel()
                child.returncode = os.waitstatus_to_exitcode(status)
                stderr.seek(0)
                self.assertIn(child.returncode, (0, 2, 23), stderr.read(2000))
                self.assertLess(usage.ru_maxrss << 10, 1 << 30)
                self.assertLess(usage.ru_utime + usage.ru_stime, 10)
