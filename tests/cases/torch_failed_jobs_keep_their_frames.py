"""Four jobs run at once, where two fit. Their errors keep their tensors, but only after memory has run out.
verdict: oom-working-set
says: semaphore
never: traceback|garbage
environment: KEEPER=futures
environment: KEEPER=cycles
fixed: WORKERS=2
"""

import gc
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import torch

WORKERS = int(os.environ.get("WORKERS", 4))
gc.disable()
torch.cuda.set_per_process_memory_fraction((500 << 20) / torch.cuda.get_device_properties(0).total_memory)
model, in_step = torch.nn.ReLU(), threading.Barrier(WORKERS)


def job():
    state, token = torch.zeros(110 << 18, device="cuda"), torch.zeros(1024, device="cuda")
    for _ in range(1000):
        token = model(token)
        in_step.wait()
    scores = state * 2  # BLAME
    return scores.sum().item()


def job_with_a_cycle():
    try:
        return job()
    except torch.OutOfMemoryError as error:
        failure = error
    return str(failure)


with ThreadPoolExecutor(WORKERS) as pool:
    futures = [pool.submit(job_with_a_cycle if os.environ.get("KEEPER") == "cycles" else job) for _ in range(4)]
sys.exit(any(future.exception() or future.result() for future in futures))
