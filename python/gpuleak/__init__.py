"""Finds GPU memory leaks and explains out-of-memory errors. The program must run under `gpuleak run`."""

from typing import Any

from ._leaks import LeakError, no_leaks
from ._library import NotWatchedError, mark
from ._report import Report, report

__all__ = ["LeakError", "NotWatchedError", "Report", "mark", "no_leaks", "report"]


def load_ipython_extension(shell: Any) -> None:
    """What `%load_ext gpuleak` calls."""
    from . import _notebook

    _notebook.load(shell)
