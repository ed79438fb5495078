"""What a stretch of the program leaves allocated."""

import contextlib
import gc
import json
import sys
from typing import Container, Iterator, Optional

from . import _library
from ._library import Holdings


class LeakError(AssertionError):
    """GPU memory was left behind. The message names the lines."""


def changes(before: Holdings, after: Holdings) -> Holdings:
    differences = ((site, after.get(site, 0) - before.get(site, 0)) for site in {*before, *after})
    return {site: difference for site, difference in differences if difference}


def settle() -> None:
    """Completes the frees that are only waiting: for the collector, MXNet's engine or Numba's next batch."""
    gc.collect()
    mxnet, numba = sys.modules.get("mxnet"), sys.modules.get("numba.cuda")
    if mxnet:
        mxnet.nd.waitall()
    if numba and numba.cudadrv.driver.driver.is_initialized and numba.gpus.current:
        numba.current_context().memory_manager.deallocations.clear()


def left_since(before: Holdings, no_credit: Container[int] = ()) -> Optional[str]:
    """Describes what was left behind, if anything. What the sites in `no_credit` freed does not make up for it."""

    def growth() -> Holdings:
        changed = changes(before, _library.holdings())
        counted = {site: change for site, change in changed.items() if change > 0 or site not in no_credit}
        return counted if any(change > 0 for change in counted.values()) else {}

    recording = _library.recording()
    if not growth() or not recording:
        return None
    settle()
    grown = growth()
    if not grown:
        return None
    _library.look()
    return _library.ask("for-python", "left-behind", recording, stdin=json.dumps(grown)).rstrip() or None


@contextlib.contextmanager
def no_leaks() -> Iterator[None]:
    """Raises LeakError if more GPU memory is in use after the block than before. It also serves as a decorator."""
    __tracebackhide__ = True
    # Garbage from before, freed inside the block, would hide a leak.
    if _library.holdings():
        settle()
    before = _library.holdings()
    yield
    left = left_since(before)
    if left:
        raise LeakError(left)
