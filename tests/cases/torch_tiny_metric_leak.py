"""One 512-byte scalar a step is kept, from a line whose temporaries are 30,000 times as large.
verdict: leak
holder: errors
"""
import torch


class Meter:
    def __init__(self):
        self.errors = []

    def update(self, prediction, target):
        self.errors.append((prediction - target).abs().mean())  # BLAME


meter = Meter()
for step in range(500):
    meter.update(*torch.randn(2, 2048, 2048, device="cuda"))
