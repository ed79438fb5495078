"""A result does not fit in what is left of the pool.
verdict: oom-working-set
environment: XLA_PYTHON_CLIENT_PREALLOCATE=true XLA_CLIENT_MEM_FRACTION=0.02
"""
import jax
import jax.numpy as jnp

limit = jax.devices()[0].memory_stats()["bytes_limit"]
points = jnp.arange(int((0.6 * limit / 4) ** 0.5), dtype=jnp.float32)
distances = points[:, None] - points[None, :]
weights = jnp.exp(distances)  # BLAME
print(weights[0, 0])
