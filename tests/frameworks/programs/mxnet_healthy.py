"""Trains a small network, whose hybridized form pushes the same operators again and again."""

import sys

import mxnet as mx

context = mx.Context(sys.argv[1])
net = mx.gluon.nn.HybridSequential()
net.add(mx.gluon.nn.Dense(64), mx.gluon.nn.Dense(8))
net.initialize(mx.init.One(), ctx=context)
net.hybridize(static_alloc=True, static_shape=True)
trainer = mx.gluon.Trainer(net.collect_params(), "sgd")
for _ in range(200):
    batch = mx.nd.ones((32, 128), ctx=context)  # BATCH
    with mx.autograd.record():
        loss = net(batch)
    loss.backward()
    trainer.step(32)
    mx.nd.waitall()
print("trained")
