"""With an ending, makes and frees tensors at random, saves PyTorch's own snapshot, and ends that way.
With `compare`, checks gpuleak's snapshot against that one, and has PyTorch's tools read it."""

import os
import pickle
import pickletools
import random
import signal
import sys

import torch
from torch.cuda import _memory_viz as viz

# Enough for the ring of events to go round.
TENSORS = 45_000
EVENTS = 20_000


def make(size):
    return torch.empty(size, dtype=torch.uint8, device="cuda")


def work(ending):
    torch.cuda.memory._record_memory_history(stacks="python", max_entries=3 * EVENTS)
    torch.cuda.set_per_process_memory_fraction((900 << 20) / torch.cuda.mem_get_info()[1])
    weights, slots, dice = [make(3 << 20) for _ in range(5)], [None] * 30, random.Random(1)
    for index in range(TENSORS):
        slots[dice.randrange(len(slots))] = make(dice.choice([1, 700, 1 << 19, 3 << 19, 12 << 20]))
        if index % 5000 == 0:
            torch.cuda.empty_cache()
    try:
        if ending == "error":
            make(890 << 20)
    finally:
        torch.cuda.memory._dump_snapshot("theirs.pickle")
    if ending == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    return weights, slots


def own_lines(item):
    return [(it["name"], it["line"]) for it in item["frames"] if it["filename"].endswith("torch_snapshot.py")]


def state(snapshot):
    for segment in sorted(snapshot["segments"], key=lambda segment: segment["address"]):
        yield [segment[key] for key in ("device", "address", "total_size", "allocated_size", "segment_type")]
        for block in segment["blocks"]:
            yield block["address"], block["size"], block["state"], block["state"] != "inactive" and own_lines(block)


def last_events(snapshot):
    wanted = ("alloc", "free_requested", "free_completed", "segment_alloc", "segment_free", "oom")
    events = [it for it in snapshot["device_traces"][0] if it["action"] in wanted][-EVENTS:]
    # PyTorch notes the size that was asked for, and for a free the stack that frees.
    return [(it["action"], it.get("addr"), it["action"] in ("alloc", "oom") and own_lines(it)) for it in events]


def compare():
    data = open("ours.pickle", "rb").read()
    ours, theirs = pickle.loads(data), pickle.load(open("theirs.pickle", "rb"))
    assert not {"GLOBAL", "STACK_GLOBAL", "REDUCE", "INST"} & {opcode.name for opcode, *_ in pickletools.genops(data)}
    for read in state, last_events:
        for our, their in zip(read(ours), read(theirs), strict=True):
            assert our == their, (our, their)
    assert viz.segsum(ours).splitlines()[-len(viz.legend.splitlines()) - 4] == f"segments: {len(theirs['segments'])}"
    assert "= seg_" in viz.trace(ours) and "torch_snapshot.py" in viz.memory(ours, format_flamegraph=str)
    assert "<html" in viz.trace_plot(ours) and "<html" in viz.segment_plot(ours)
    print(len(last_events(ours)), last_events(ours)[-1][0] == "oom")


kept = compare() if sys.argv[1] == "compare" else work(sys.argv[1])
