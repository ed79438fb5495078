"""Transforms signals of many sizes, so that the plan cache fills and evicts.
verdict: healthy
"""

import cupy

peaks = []
for index in range(120):
    signal = cupy.random.random(100_000 + 1024 * (index % 40), dtype=cupy.float32)
    peaks.append(int(abs(cupy.fft.rfft(signal)).argmax()))
