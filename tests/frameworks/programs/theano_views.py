"""Drops two arrays, one of which lives on in a view."""

import pygpu
import theano.gpuarray

context = theano.gpuarray.get_context(None)
viewed = pygpu.empty((1024, 1024), "float32", context=context)  # VIEWED
dropped = pygpu.empty((512, 1024), "float32", context=context)  # DROPPED
row, column, other_row = viewed[0], viewed[:, 0], dropped[0]
del viewed, column, dropped, other_row
