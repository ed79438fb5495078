"""A MemPool with its own allocator. Prints the card's figures after each step of sleeping and waking."""

import ctypes
import json
import sys

import gpuleak
import torch

library, mode = sys.argv[1:]
allocators = ctypes.CDLL(library)
kept = []


def pool(name, free="no_free"):
    allocator = torch.cuda.memory.CUDAPluggableAllocator(library, f"{name}_alloc", free)
    kept.append((allocator, torch.cuda.MemPool(allocator.allocator())))
    return torch.cuda.use_mem_pool(kept[-1][1])


def block(mib):
    return torch.empty(mib << 20, dtype=torch.uint8, device="cuda")  # BLOCK


def show(step):
    print(json.dumps([step, gpuleak.report()["processes"][0]["devices"][0]]), flush=True)


if mode == "kinds":
    allocators.make_arena(ctypes.c_size_t(300 << 20))
    with pool("arena"):
        in_arena = [block(100) for _ in range(2)]
    with pool("plain", "plain_free"):
        plain = [block(100) for _ in range(4)]
    with pool("managed", "plain_free"):
        managed = [block(2) for _ in range(5)]
elif mode == "sleep":
    with pool("sleepy"):
        weights = [block(100) for _ in range(4)]
        # Waking maps a whole segment of 20 MiB for this.
        small = block(2)
    allocators.fall_asleep()
    training = block(300)
    show("asleep")
    del training
    torch.cuda.empty_cache()
    allocators.wake_up()
    show("awake")
    allocators.fall_asleep()
    del weights[0]
    allocators.wake_up()
    show("freed in its sleep")
    allocators.fall_asleep()
    allocators.reuse_first_range()
    show("range reused")
elif mode == "leak":
    with pool("sleepy"):
        for _ in range(100):
            kept.append(torch.empty(1 << 20, dtype=torch.uint8, device="cuda"))  # LEAK
            allocators.fall_asleep()
            allocators.wake_up()
elif mode == "no-room-to-wake":
    with pool("sleepy"):
        weights = block(600)
    allocators.fall_asleep()
    training = block(700)
    sys.exit(allocators.wake_up())
elif mode == "exits":
    with pool("exiting"):
        blocks = [block(400) for _ in range(3)]
