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
KEPT = []


def load_model(torch):
    return torch.nn.Sequential(*(torch.nn.Linear(1024, 1024, False, "cuda") for _ in range(LAYERS)))


def _allocate_kv_cache(torch, size):
    return [torch.zeros(size // LAYERS, dtype=torch.int8, device="cuda") for _ in range(LAYERS)]  # CACHE


def capture_model(torch):
    return torch.zeros(24 * MIB, dtype=torch.int8, device="cuda")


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
    for _ in range(options.warm_up):
        model(torch.zeros(512, 1024, device="cuda"))
    free, total = torch.cuda.mem_get_info()
    size = options.kv_cache_memory_bytes or int(options.gpu_memory_utilization * total) - (total - free)
    if options.max_model_len * 1024 > size:
        raise SystemExit("the cache is too small for that length")
    caches = _allocate_kv_cache(torch, size)
    graphs = capture_model(torch)
    for request in range(options.requests):
        result = model(torch.zeros(options.tokens - request % 200, 1024, device="cuda"))  # STEP
        KEPT.extend([result] * options.leak)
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
