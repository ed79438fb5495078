"""Four jobs at once would fit, but a future keeps the traceback of a bad request that came before them.
verdict: oom-retained
holder: rejected
fixed: --fixed
"""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import torch

torch.cuda.set_per_process_memory_fraction((500 << 20) / torch.cuda.get_device_properties(0).total_memory)
model, in_step = torch.nn.ReLU(), threading.Barrier(4)


def job():
    state, token = torch.zeros(44 << 18, device="cuda"), torch.zeros(1024, device="cuda")
    for _ in range(1000):
        token = model(token)
        in_step.wait()
    scores = state * 2
    return scores.sum().item()


def bad_request():
    decoded = torch.zeros(300 << 18, device="cuda")  # BLAME
    raise ValueError(decoded.shape)


with ThreadPoolExecutor(4) as pool:
    rejected = pool.submit(bad_request)
    print(rejected.exception())
    if "--fixed" in sys.argv:
        rejected.exception().__traceback__ = None
    futures = [pool.submit(job) for _ in range(4)]
sys.exit(any(future.exception() for future in futures))
