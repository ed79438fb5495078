"""Ends while a daemon thread is in gpuleak's walk. Python unwinds such a thread when it next wants the GIL."""

import gc
import threading
import time

import gpuleak
from cuda_by_ctypes import allocate

is_walking, disable = threading.Event(), gc.disable


def disable_slowly():
    if threading.current_thread().daemon:
        is_walking.set()
        time.sleep(0.5)
    disable()


class SlowToGo:
    def __del__(self, sleep=time.sleep):
        sleep(1)


allocate(1 << 20)
gc.disable = disable_slowly
threading.Thread(target=gpuleak.report, daemon=True).start()
assert is_walking.wait(20)
gpuleak.kept_until_the_end = SlowToGo()
