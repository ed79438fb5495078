"""A report on this process."""

import json
from typing import Any, Dict

from . import _library

NOTHING_YET = "gpuleak: no use of CUDA has been seen yet.\n"


class Report(Dict[str, Any]):
    """What `gpuleak report --json` gives. Printed, it is the summary."""

    def __init__(self, fields: Dict[str, Any], text: str) -> None:
        super().__init__(fields)
        self.text = text

    @property
    def verdict(self) -> str:
        return str(self["verdict"])

    def __repr__(self) -> str:
        return self.text.rstrip()


def report() -> Report:
    """Judges this process as it stands now."""
    recording = _library.recording()
    if not recording:
        return Report({"schema": 1, "verdict": "unknown", "job": None, "processes": []}, NOTHING_YET)
    _library.look()
    fields = json.loads(_library.ask("report", "--json", recording))
    return Report(fields, _library.ask("for-python", "summary", recording))
