"""Mended: use a scan."""

import jax
import jax.numpy as jnp
import numpy as np
import toy_jax as toy


@jax.jit
def run(weight: jax.Array, state: jax.Array) -> jax.Array:
    return jax.lax.scan(lambda state, _: (jnp.tanh(state @ weight), None), state, length=300)[0]


run(jnp.eye(8), jax.device_put(np.ones((16, 8)), toy.SPLIT)).block_until_ready()
