"""Collects each step's loss on the card, and stacks them for a plot.
verdict: healthy
"""

import os

os.environ["XLA_PYTHON_CLIENT_MEM_FRACTION"] = "0.02"
import jax
import jax.numpy as jnp


@jax.jit
def step(weights, x):
    loss, grads = jax.value_and_grad(lambda w: jnp.mean(jnp.tanh(x @ w) ** 2))(weights)
    return weights - 0.1 * grads, loss


weights, losses = jnp.ones((512, 512)), []
for index in range(300):
    weights, loss = step(weights, jax.random.normal(jax.random.key(index), (64, 512)))
    losses.append(loss)
print(float(jnp.stack(losses).min()))
