"""Without a pool, JAX's error says neither "out of memory" nor "trying to allocate".
verdict: oom-too-big-request
environment: XLA_PYTHON_CLIENT_ALLOCATOR=platform
"""
import jax.numpy as jnp
points = jnp.ones(1 << 19)
distances = (points[:, None] - points[None, :]).block_until_ready()  # BLAME
