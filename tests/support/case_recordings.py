"""Keeping a case's recording from a real GPU, small and without that machine's paths, and making it readable again."""

from __future__ import annotations

import json
import lzma
import re
import struct
from collections.abc import Iterator
from pathlib import Path

from support.case_labels import RECORDINGS, Json, Run
from support.forgery import COMMITTED, CRASH, HEADER_WORDS, NOTE, TEXT, checksum, note_record, words

FOLDER = "/job"
# None is longer than what it replaces, so every record stays where it is.
NEUTRAL_PATHS = [
    (rb'/[^\s"]*(?=/lib/python3[.\d]*/site-packages/)', b"/v"),
    (rb'/[^\s"]*(?=/bin/(python|vllm|llama-)|/(bin/\.\./)?lib/lib(ggml|llama|mtmd))', b"/v"),
    (rb'/[^\s"]*(?=/lib(cuda|nvidia-[\w-]+)\.so)', b"/lib"),
    (rb"/tmp/torchinductor_\w+", b"/tmp/torchinductor_"),
]
NEUTRAL_PROCESS = {"host": "n", "boot_id": None, "job": "j", "original": ""}


def _records(data: bytearray) -> Iterator[tuple[int, int]]:
    """Each record's kind and offset in bytes."""
    offset = HEADER_WORDS * 8
    while offset < len(data):
        kind, length = struct.unpack_from("<II", data, offset)
        yield kind, offset
        offset += length * 8


def _neutral(text: bytes, folder: Path) -> bytes:
    text = text.replace(bytes(folder), FOLDER.encode())
    for pattern, replacement in NEUTRAL_PATHS:
        text = re.sub(pattern, replacement, text)
    if text.startswith(b'{"process"'):
        text = json.dumps({"process": json.loads(text)["process"] | NEUTRAL_PROCESS}, separators=(",", ":")).encode()
    return text


def save(run: Run, recording: bytes, folder: Path, truths: list[Json], output: Path) -> None:
    """`recording` is from `gpuleak export --format recording`, of a run in `folder`."""
    data = bytearray(recording)
    for kind, offset in _records(data):
        if kind in (TEXT, NOTE, CRASH):
            at_length = offset + (16 if kind == NOTE else 8)
            end = offset + 8 * struct.unpack_from("<II", data, offset)[1]
            text = _neutral(bytes(data[at_length + 8 :][: struct.unpack_from("<Q", data, at_length)[0]]), folder)
            head = words(checksum(text), len(text)) if kind == NOTE else words(len(text))
            data[offset + 8 : end] = (head + text).ljust(end - offset - 8, b"\0")
    assert len(data) == len(recording), "a neutral path is longer than the real one"
    # Readers pass over a note that they do not know.
    data += note_record("truths", truths)
    output.mkdir(parents=True, exist_ok=True)
    (output / f"{run.name}.xz").write_bytes(lzma.compress(data, preset=9 | lzma.PRESET_EXTREME))


def unpack(run: Run, folder: Path, saved: Path = RECORDINGS) -> tuple[Path, list[Json]]:
    """Writes the recording into `folder`, with the case's source in it. Also returns what the program printed."""
    data = bytearray(lzma.decompress((saved / f"{run.name}.xz").read_bytes()))
    *_, (_, last) = _records(data)
    truths = json.loads(data[last + 24 :].rstrip(b"\0"))["truths"]
    name = run.source.name
    data += note_record("cell", {"file": f"{FOLDER}/{name}", "title": name, "text": run.source.read_text()})
    struct.pack_into("<Q", data, COMMITTED * 8, len(data) // 8)
    path = folder / f"{run.name}.gpuleak"
    path.write_bytes(data)
    return path, truths
