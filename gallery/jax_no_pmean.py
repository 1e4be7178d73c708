"""Runs its step under pmap, and never averages the gradients."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import toy_jax as toy


@partial(jax.pmap, axis_name="cores")
def step(weights: toy.Weights, x: jax.Array, y: jax.Array) -> toy.Weights:
    gradients = jax.grad(toy.loss)(weights, x, y)
    return toy.descend(weights, gradients)


cores = jax.device_count()
keys = jnp.stack([jax.random.PRNGKey(0)] * cores)
weights = jax.pmap(toy.initialize)(keys)
for x, y in toy.batches():
    x, y = (np.stack(np.split(it, cores)) for it in (x, y))
    weights = step(weights, x, y)  # error[gradients-not-reduced]
