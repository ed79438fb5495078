"""Loads the GPU backend, but computes without it."""

import numpy
import theano.gpuarray

print(theano.shared(numpy.ones(6)).get_value().sum())
