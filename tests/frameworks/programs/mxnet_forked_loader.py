"""Forks loader processes, for which MXNet stops and restarts its engine, after the GPU is in use."""

import mxnet as mx
import numpy as np

weights = mx.nd.ones((1, 1024), ctx=mx.gpu())
samples = np.ones((300, 1024), dtype="float32")
history = []
for batch in mx.gluon.data.DataLoader(samples, batch_size=1, num_workers=2):
    history.append(batch.as_in_context(mx.gpu()) * weights)  # LEAK
    mx.nd.waitall()
