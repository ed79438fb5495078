"""A jitted training step whose temporaries do not fit in JAX's pool.
verdict: oom-working-set | oom-too-big-request
says: temporar
never: broadcasting
fixed: BATCH=4
"""

import os

os.environ["XLA_PYTHON_CLIENT_MEM_FRACTION"] = "0.03"
import jax
import jax.numpy as jnp
import flax.linen as nn
import optax
from flax.training import train_state


class Net(nn.Module):
    @nn.compact
    def __call__(self, ids):
        x = nn.Embed(1000, 2048)(ids)
        for _ in range(8):
            x = x + nn.gelu(nn.Dense(2048)(x))
        return x


model = Net()
state = train_state.TrainState.create(
    apply_fn=model.apply, params=model.init(jax.random.key(0), jnp.zeros((1, 8), int)), tx=optax.adamw(1e-4)
)


@jax.jit
def step(state, ids):
    loss, grads = jax.value_and_grad(lambda p: jnp.mean(state.apply_fn(p, ids) ** 2))(state.params)
    return state.apply_gradients(grads=grads), loss


for i in range(5):
    state, loss = step(state, jnp.zeros((int(os.environ.get("BATCH", 256)), 512), int))  # BLAME
    print(float(loss))
