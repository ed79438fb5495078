"""Holds one batch at a time, each of a length not seen before."""

import random

import mxnet as mx

for length in random.Random(0).sample(range(100, 500), 300):
    batch = mx.nd.ones((length, 1024), ctx=mx.gpu())  # BATCH
    del batch
    mx.nd.waitall()
