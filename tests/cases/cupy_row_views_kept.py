"""Keeps one row of each frame, as a view of the whole frame.
verdict: leak
holder: rows
says: view
"""

import cupy

rows = []
for index in range(100):
    frame = cupy.sin(cupy.random.random((1024, 1024), dtype=cupy.float32))  # BLAME
    rows.append(frame[0])
    brightest = float(frame.max())
