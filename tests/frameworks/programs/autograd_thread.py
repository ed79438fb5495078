"""Autograd's thread takes the GIL to drop a finished pass. If Python is shutting down by then, PyTorch aborts."""

import time


def let_finish():
    time.sleep(0.2)
