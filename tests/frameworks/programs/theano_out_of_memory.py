"""Asks for more than is left of a 1 GiB card."""

import pygpu
import theano.gpuarray

context = theano.gpuarray.get_context(None)
held = pygpu.empty((600 << 20,), "int8", context=context)  # HOLDER
more = pygpu.empty((500 << 20,), "int8", context=context)  # REQUEST
