"""The error reaches Python only at the wait, away from the line that asked."""

import mxnet as mx

MIB = 1 << 20

held = mx.nd.empty(600 * MIB, ctx=mx.gpu(), dtype="uint8")  # HOLDER
wanted = mx.nd.ones(500 * MIB, ctx=mx.gpu(), dtype="uint8")  # REQUEST
wanted.wait_to_read()
