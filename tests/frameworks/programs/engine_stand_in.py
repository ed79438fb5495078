"""Stands in for vLLM: a server that spawns an engine, and kills that as soon as it says that it has failed.

The engine changes its title, and allocates in functions that have the names of vLLM's own.
"""

import argparse
import ctypes
import multiprocessing
import os
import sys

import setproctitle

MIB, LAYERS = 1 << 20, 16
GRANULE = 2 * MIB
# The start of a CUmemAllocationProp: pinned, not exported, on device 0.
ON_THE_CARD = (ctypes.c_int * 8)(1, 0, 1, 0)
KEPT = []


def load_model(torch):
    return torch.nn.Sequential(*(torch.nn.Linear(1024, 1024, False, "cuda") for _ in range(LAYERS)))


def _allocate_kv_cache(torch, size):
    return [torch.zeros(size // LAYERS, dtype=torch.int8, device="cuda") for _ in range(LAYERS)]  # CACHE


class ExtensibleCache:
    """In vLLM 0.36 the cache is a range of addresses, which the engine backs through the driver itself."""

    def __init__(self, capacity):
        self.driver, self.start, self.stride = ctypes.CDLL("libcuda.so.1"), ctypes.c_uint64(), capacity
        self.driver.cuMemAddressReserve(ctypes.byref(self.start), *wide(capacity * LAYERS, 0, 0, 0))
        self.layer_bytes, self.pieces = 0, []

    def resize_segments_(self, size):
        more = size // LAYERS // GRANULE * GRANULE - self.layer_bytes
        for layer in range(LAYERS):
            handle, address = ctypes.c_uint64(), self.start.value + layer * self.stride + self.layer_bytes
            if self.driver.cuMemCreate(ctypes.byref(handle), *wide(more), ON_THE_CARD, *wide(0)):
                raise RuntimeError("out of memory")
            self.driver.cuMemMap(*wide(address, more, 0, handle.value, 0))
            self.pieces.append((address, more, handle))
        self.layer_bytes += more

    def release_physical(self):
        for address, size, handle in self.pieces:
            self.driver.cuMemUnmap(*wide(address, size))
            self.driver.cuMemRelease(handle)
        self.layer_bytes, self.pieces = 0, []


def wide(*numbers):
    return map(ctypes.c_uint64, numbers)


def warm_up_extensible_cache(torch, model):
    """The cache grows with the warm-up's batches, and then shrinks to its least until the engine has measured."""
    cache = ExtensibleCache(1024 * MIB)
    for granules in range(1, 13):
        cache.resize_segments_(granules * GRANULE * LAYERS)
        for _ in range(20):
            model(torch.zeros(512, 1024, device="cuda"))
    cache.release_physical()
    cache.resize_segments_(GRANULE * LAYERS)
    return cache


def extend_kv_cache(torch, cache, size):
    """PyTorch gets a cap, so that it leaves room for what others allocate."""
    cache.resize_segments_(size)
    free, total = torch.cuda.mem_get_info()
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + free - 16 * MIB) / total)
    return [cache]


def capture_model(torch):
    return torch.zeros(24 * MIB, dtype=torch.int8, device="cuda")


def profile_cudagraph_memory(torch):
    """The graphs are first tried on a small cache."""
    _allocate_kv_cache(torch, MIB)


def run_compiled(model):
    """A compiled graph is generated code that gets the weights as arguments. This one has gpuleak look just then."""
    sys.modules["__main__"].model = model
    scope = {"look": ctypes.PyDLL(None).gpuleak_python_look}
    exec("def execution_fn(*weights):\n    look(False)", scope)
    scope["execution_fn"](*model.parameters())
    os._exit(0)


def serve(options, pipe):
    import torch

    torch.set_grad_enabled(False)
    model = load_model(torch)
    if options.compiled:
        pipe.send(1)
        run_compiled(model)
    if options.no_module_calls:
        model = model[0].forward
    for _ in range(options.warm_up):
        model(torch.zeros(512, 1024, device="cuda"))
    profile_cudagraph_memory(torch)
    free, total = torch.cuda.mem_get_info()
    size = options.kv_cache_memory_bytes or int(options.gpu_memory_utilization * total) - (total - free)
    if options.max_model_len * 1024 > size:
        raise SystemExit("the cache is too small for that length")
    extensible = options.enable_extensible_kv_cache and warm_up_extensible_cache(torch, model)
    if options.fail == "warm-up":
        raise SystemExit("the warm-up failed")
    caches = extend_kv_cache(torch, extensible, size) if extensible else _allocate_kv_cache(torch, size)
    graphs = capture_model(torch)
    for request in range(options.requests):
        result = model(torch.zeros(options.tokens - request % 200, 1024, device="cuda"))  # STEP
        KEPT.extend([result] * options.leak)
    if options.fail == "request":
        caches.clear()
        raise SystemExit("a request failed")
    pipe.send(len(caches) + len(graphs))
    pipe.recv()


def run_engine(options, pipe):
    setproctitle.setproctitle("VLLM::EngineCore")
    try:
        serve(options, pipe)
    except RuntimeError:
        pipe.send(None)
        pipe.recv()


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--gpu-memory-utilization", type=float, default=0.92)
    parser.add_argument("--compiled", action="store_true")
    parser.add_argument("--enable-extensible-kv-cache", action="store_true")
    parser.add_argument("--no-module-calls", action="store_true")
    parser.add_argument("--fail", choices=["warm-up", "request"])
    defaults = {"kv-cache-memory-bytes": 0, "max-model-len": 1, "requests": 300, "tokens": 512, "leak": 0, "warm-up": 1}
    for name, default in defaults.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    ours, theirs = multiprocessing.Pipe()
    engine = multiprocessing.get_context("spawn").Process(target=run_engine, args=(parser.parse_args(), theirs))
    engine.start()
    theirs.close()
    has_served = ours.recv()
    os.kill(engine.pid, 9) if not has_served else ours.send(None)
    engine.join()
    return 0 if has_served else 1
