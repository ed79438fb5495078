"""Keeps 3 MiB, then ends in the way that its argument names."""

import ctypes
import faulthandler
import resource
import signal
import sys
import time

from cuda_by_ctypes import allocate

resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
# A test runner started in the background passes on an ignored SIGINT.
signal.signal(signal.SIGINT, signal.default_int_handler)
allocate(3 << 20)
if sys.argv[1] == "exception":
    raise ValueError("the program's own error")
if sys.argv[1] == "faulthandler":
    faulthandler.enable()
    ctypes.string_at(0)  # CRASHES
print("ready", flush=True)
while True:
    time.sleep(0.05)
