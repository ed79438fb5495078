"""Runs a compiled function at every step. With the argument "leak" it keeps each result."""

import sys

import numpy
import theano
from theano.gpuarray import as_gpuarray_variable

weights = theano.shared(numpy.ones((256, 1024), "float32"))
step = theano.function([], as_gpuarray_variable(weights * weights, None))
history = []
for _ in range(300):
    result = step()  # LEAK
    if sys.argv[1] == "leak":
        history.append(result)
del result
