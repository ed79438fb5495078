"""Old states stay in lists, but their buffers were donated or deleted, so they hold no memory.
verdict: healthy
environment: XLA_PYTHON_CLIENT_PREALLOCATE=false
environment: XLA_PYTHON_CLIENT_PREALLOCATE=true XLA_CLIENT_MEM_FRACTION=0.02
"""
import json
import jax
import jax.numpy as jnp
import numpy as np

update = jax.jit(lambda state, batch: state * 0.9 + batch, donate_argnums=0)
state, husks = jnp.zeros((2048, 2048)), []
for step in range(100):
    batch = jax.device_put(np.full((2048, 2048), step, np.float32))
    husks += [state, batch]
    state = update(state, batch).block_until_ready()
    batch.delete()
stats = jax.devices()[0].memory_stats()
print("TRUTH", json.dumps({"live_bytes": stats["bytes_in_use"], "reserved_bytes": stats["pool_bytes"]}))
