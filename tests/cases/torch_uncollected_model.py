"""The first model is dropped but refers to itself, so it is still on the card when the second is built.
verdict: oom-retained
holder: weights
"""
import gc
import torch

MIB = 1 << 20
torch.cuda.set_per_process_memory_fraction(2048 * MIB / torch.cuda.get_device_properties(0).total_memory)


class Engine:
    def __init__(self):
        self.weights = torch.ones(1400 * MIB, dtype=torch.uint8, device="cuda")  # BLAME
        self.callbacks = [self.close]

    def close(self):
        pass


engine = Engine()
gc.collect()  # As in any long run, it has reached the oldest generation.
del engine
replacement = torch.ones(1200 * MIB, dtype=torch.uint8, device="cuda")
