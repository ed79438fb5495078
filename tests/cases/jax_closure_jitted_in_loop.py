"""Each round jits a new closure over an array, and a registry keeps the functions.
verdict: leak
holder: scorers
"""

import os

os.environ["XLA_PYTHON_CLIENT_MEM_FRACTION"] = "0.02"
import jax
import jax.numpy as jnp


def scorer_for(seed):
    table = jnp.full((1024, 1024), float(seed))  # BLAME
    return jax.jit(lambda x: (x @ table).sum())


scorers = []
for seed in range(25):
    scorers.append(scorer_for(seed))
    float(scorers[-1](jnp.ones(1024)))
