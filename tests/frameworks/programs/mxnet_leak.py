"""Keeps one result a step. The temporaries have the same size, so the pool's blocks change hands."""

import mxnet as mx

weights = mx.nd.ones((256, 1024), ctx=mx.gpu())
history = []
for _ in range(300):
    hidden = weights * 2
    result = hidden + 1  # LEAK
    history.append(result)
    mx.nd.waitall()
