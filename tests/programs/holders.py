"""Keeps stand-ins for Numba's arrays alive in the way that the argument names. Runs on Python 3.6."""

import ctypes
import gc
import os
import signal
import sys
import threading
import time
import types
import weakref

from cuda_by_ctypes import context, driver

STEPS = 300
calls = []


class Memory:
    def __init__(self, size):
        self.device_pointer = ctypes.c_void_p()
        assert driver.cuCtxSetCurrent(context) == 0
        assert driver.cuMemAlloc_v2(ctypes.byref(self.device_pointer), ctypes.c_size_t(size)) == 0


class DeviceNDArrayBase:
    def __init__(self, size=1 << 20):
        self.gpu_data = Memory(size)


def fill(keep, make=DeviceNDArrayBase, steps=STEPS):
    for _ in range(steps):
        keep(make())


class Plain:
    shared = []


class Slotted:
    __slots__ = ("first", "items")


class frame:
    """Has a built-in type's name, but not its layout."""


def closure():
    count, kept = 0, []
    return lambda array: kept.append(array) or count


def produce():
    kept = []
    while True:
        kept.append((yield))


def serve(decoded):
    raise ValueError


def save_error(array):
    try:
        serve([array])
    except ValueError as error:
        del array
        failures.append(error)


def in_a_cycle(array):
    ring = Plain()
    ring.me, ring.data = ring, array


def in_varied_instances(array):
    record = Plain()
    if len(history) == STEPS - 1 or not history:
        record.odd = array
    else:
        record.usual = array
    history.append(record)


def behind_a_proxy():
    array = DeviceNDArrayBase()
    array.owner, array.gpu_data = array.gpu_data, types.SimpleNamespace(_view=weakref.proxy(array.gpu_data))
    return array


history, failures, trainer, slotted, namesake = [], [], Plain(), Slotted(), frame()
trainer.samples, slotted.first, slotted.items, namesake.items = [], [], [], []
remember, stream = closure(), produce()
next(stream)


def local(argument=None):
    results = []
    fill(results.append)
    return lambda: argument


def cell(argument=None):
    results = []
    fill(lambda array: results.append(array or argument))


def thread():
    def work():
        results = []
        for _ in range(STEPS):
            results.append(DeviceNDArrayBase())
            time.sleep(0.001)

    worker = threading.Thread(target=work)
    worker.start()
    while worker.is_alive():
        time.sleep(0.001)


def cycle():
    gc.disable()
    fill(in_a_cycle)


def spy(name):
    return lambda *_: calls.append(name) or 0


def untouched():
    global trainer
    methods = {name: spy(name) for name in ("__getattr__", "__getattribute__", "__eq__", "__hash__", "__bool__")}
    methods.update({name: property(spy(name)) for name in ("samples", "__dict__", "__class__")})
    trainer, samples = Plain(), []
    trainer.samples = samples
    trainer.__class__ = type("Spy", (Plain,), methods)
    spying_array = type("SpyingArray", (DeviceNDArrayBase,), methods)
    gc.collect()
    gc.set_threshold(1 << 30)
    garbage = type("Garbage", (), {"__del__": spy("__del__")})()
    garbage.me = garbage
    del garbage
    gc.callbacks.append(spy("collection"))
    if sys.argv[2] == "disabled":
        gc.disable()
    try:
        raise KeyError("handled")
    except KeyError:
        fill(samples.append, spying_array)
        print(calls, gc.isenabled(), sys.exc_info()[1])
    first = weakref.ref(samples[0])
    del samples[0]
    print("dead" if first() is None else "alive")
    sys.exit(7)


def interrupted():
    """The signal and the request for a walk both arrive before Python next looks."""
    kill = ctypes.CDLL(None).kill
    pointer, caught = ctypes.c_void_p(), 0
    fill(history.append)
    for step in range(8):
        size = ctypes.c_size_t((100 << 20) + (step << 26))
        steps = [(driver.cuMemAlloc_v2, ctypes.byref(pointer), size), (kill, os.getpid(), int(signal.SIGINT))]
        try:
            list(map(ctypes._CFuncPtr.__call__, *zip(*steps)))  # noqa: B905
            time.sleep(0.2)
        except KeyboardInterrupt:
            caught += 1
    print(caught)


def big_heap():
    """Prints the longest time that this thread computed for in one step, which a busy machine does not lengthen."""
    global data_set
    gc.disable()
    data_set = [[number] for number in range(3000000)]
    longest = 0
    for _ in range(STEPS):
        began = time.process_time()
        trainer.samples.append(DeviceNDArrayBase())
        longest = max(longest, time.process_time() - began)
    print(longest)


def busy_threads():
    """Walks meet threads in constructors, finalisers, generators, coroutines and handlers."""

    class Passing:
        def __init__(self):
            self.me, self.parts = self, tuple(time.sleep(0) for _ in range(3))

        def __del__(self):
            time.sleep(0)

    async def wait(item):
        time.sleep(0)
        return [item for _ in range(2)]

    def work():
        for _ in range(20):
            try:
                wait(Passing()).send(None)
            except StopIteration:
                gc.collect(0)

    sys.setswitchinterval(1e-5)
    for step in range(60):
        workers = [threading.Thread(target=work) for _ in range(3)]
        for worker in workers:
            worker.start()
        # Each new place asks for walks of its own.
        exec(compile("fill(history.append, steps=16)", "step" + str(step), "exec"), globals())
        for worker in workers:
            worker.join()
    fill(history.append)


WAYS = {
    "global": lambda: fill(history.append),
    "attribute": lambda: fill(trainer.samples.append),
    "slot": lambda: fill(slotted.items.append),
    "class": lambda: fill(Plain.shared.append),
    "namesake": lambda: fill(namesake.items.append),
    "varied": lambda: fill(in_varied_instances),
    "proxy": lambda: fill(history.append, behind_a_proxy),
    "closure": lambda: fill(remember),
    "generator": lambda: fill(stream.send),
    "traceback": lambda: fill(save_error),
}
signal.signal(signal.SIGINT, signal.default_int_handler)
(WAYS.get(sys.argv[1]) or globals()[sys.argv[1]])()
