"""Runs a recurrence in a Python loop, inside jit."""

import jax
import jax.numpy as jnp
import numpy as np
import toy_jax as toy


@jax.jit
def run(weight: jax.Array, state: jax.Array) -> jax.Array:
    for _ in range(300):
        state = jnp.tanh(state @ weight)  # warning[unrolled-loop]
    return state


run(jnp.eye(8), jax.device_put(np.ones((16, 8)), toy.SPLIT)).block_until_ready()
