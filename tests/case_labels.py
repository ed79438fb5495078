"""The real-world cases in tests/cases, and how a report differs from what a case's labels say."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

CASES = Path(__file__).resolve().parent / "cases"
RECORDINGS = CASES / "recordings"
# What a program prints after TRUTH, and the device's figure that must equal it.
FIGURES = {"live_bytes": "pool_live_bytes", "peak_bytes": "pool_peak_bytes", "reserved_bytes": "pool_reserved_bytes"}

Json = dict[str, Any]
# What is checked, what was found, and what is wanted.
Check = tuple[str, Any, Any]


def labels(source: Path, name: str) -> list[str]:
    return re.findall(rf"^{name}: (.*)$", source.read_text(), re.MULTILINE)


def truths_in(stdout: str) -> list[Json]:
    return [json.loads(printed) for printed in re.findall(r"^TRUTH (.*)$", stdout, re.MULTILINE)]


@dataclass
class Run:
    source: Path
    environment: str

    @property
    def name(self) -> str:
        return re.sub(r"\W+", "-", f"{self.source.stem} {self.environment}".strip())

    @property
    def settings(self) -> dict[str, str]:
        return dict(setting.split("=", 1) for setting in self.environment.split())

    def mistakes(self, process: Json, truths: list[Json]) -> list[str]:
        checks = [*self._against_labels(process), *self._against_truths(process, truths)]
        for device in process["devices"]:
            unexplained, used = device["unexplained_bytes"], device["card"]["process_bytes"]
            if used is not None and abs(unexplained) >= max(used / 100, 16 << 20):
                checks.append(("unexplained MiB", unexplained >> 20, "under 1% or 16 MiB"))
        return [f"{what} is {found}, not {wanted}" for what, found, wanted in checks if found != wanted]

    def _against_labels(self, process: Json) -> Iterator[Check]:
        (verdict,) = labels(self.source, "verdict")
        first = (process["findings"] or [{}])[0]
        yield "verdict", process["verdict"], verdict
        yield "failed", process["end"]["code"] != 0, verdict.startswith("oom")
        for number, line in enumerate(self.source.read_text().splitlines(), 1):
            if "BLAME" in line:
                yield "line", (first.get("file"), first.get("line")), (self.source.name, number)
        # A healthy run has no finding, so its holders are those at the peak.
        lines = [first] if first else process["devices"][0]["at_peak"]
        paths = [path for line in lines for path in line["held_by"]]
        for name in ", ".join(labels(self.source, "holder")).replace(",", " ").split():
            yield "holder", name if any(name in re.split(r"\W+", path) for path in paths) else paths, name

    def _against_truths(self, process: Json, truths: list[Json]) -> Iterator[Check]:
        for truth in truths:
            device, figures = process["devices"][0], FIGURES
            if truth.get("kind") == "pinned-host":
                # PyTorch's count of pinned memory drifts by a few bytes for each .item().
                yield "pinned MiB", device["pinned_bytes"] >> 20, truth["live_bytes"] >> 20
                figures = {"device_live_bytes": "pool_live_bytes"}
            elif "array_bytes" in truth:
                # JAX's pool also holds its compiled programs' constants.
                figures = {"array_bytes": "pool_live_bytes", "reserved_bytes": "pool_reserved_bytes"}
            elif self.source.suffix == ".cu":
                figures = {"live_bytes": "cuda_bytes"}
            if "kept_bytes" in truth:
                yield "leaked bytes", (process["findings"] or [{}])[0].get("bytes"), truth["kept_bytes"]
            yield from ((ours, device[ours], truth[key]) for key, ours in figures.items() if key in truth)


def all_runs() -> list[Run]:
    sources = sorted(path for path in CASES.iterdir() if path.suffix in (".py", ".cu"))
    return [Run(source, settings) for source in sources for settings in labels(source, "environment") or [""]]
