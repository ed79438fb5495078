"""Queues steps behind an operator that is slow. Then it waits, is killed, or turns out to have kept every batch."""

import os
import signal
import sys
import threading

import mxnet as mx

ending = sys.argv[1]
may_finish = threading.Event()


class Slow(mx.operator.CustomOp):
    def forward(self, *_, **__):
        may_finish.wait()


@mx.operator.register("slow")
class SlowProperties(mx.operator.CustomOpProp):
    def create_operator(self, *_):
        return Slow()


total = mx.nd.Custom(mx.nd.ones((256, 1024), ctx=mx.gpu()), op_type="slow")
kept = []
for _ in range(300):
    batch = mx.nd.empty((256, 1024), ctx=mx.gpu())  # LEAK
    total += batch
    if ending == "keep":
        kept.append(batch)
if ending == "kill":
    os.kill(os.getpid(), signal.SIGTERM)
may_finish.set()
mx.nd.waitall()
