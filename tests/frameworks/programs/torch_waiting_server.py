"""Loads a model and a cache of `--slots` entries, and waits for a request that never comes."""

import argparse
import threading

import torch

parser = argparse.ArgumentParser()
for name in "--slots", "--timeout", "--batch":
    parser.add_argument(name, type=int, default=1)
options = parser.parse_args()

torch.cuda.set_per_process_memory_fraction((600 << 20) / torch.cuda.get_device_properties(0).total_memory)
model = torch.nn.Linear(1024, 1024).cuda()
cache = [torch.zeros(options.slots, 1 << 19, device="cuda") for _ in range(8)]
print("ready", flush=True)
threading.Event().wait()
