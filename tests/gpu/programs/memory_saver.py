"""Pauses and resumes a region of torch_memory_saver, and prints the card's figures after each step."""

import json
import os
import sys

import gpuleak
import torch
from torch_memory_saver import torch_memory_saver as saver


def block(mib):
    return torch.empty(mib << 20, dtype=torch.uint8, device="cuda")


def show(step):
    print(json.dumps([step, gpuleak.report()["processes"][0]["devices"][0]]), flush=True)


saver.hook_mode = sys.argv[1]
other = block(100)
with saver.region():
    weights = [block(100) for _ in range(4)]
show("awake")
saver.pause()
show("paused")
saver.resume()
show("resumed")
# As a pool's allocator, the package ends the process with an error when shutdown frees the pool.
os._exit(0)
