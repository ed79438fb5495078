"""A cache is emptied whenever it is full, and the run ends just before the next time.
verdict: healthy
"""
import torch

tiles = {}
for request in range(1195):
    if len(tiles) == 400:
        tiles.clear()
    tiles[request] = torch.randn(256, 256, device="cuda").relu()
