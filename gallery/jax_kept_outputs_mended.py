"""Mended: keep a running sum."""

import jax
import jax.numpy as jnp
import toy_jax as toy


@jax.jit
def step(weights: toy.Weights, x: jax.Array, y: jax.Array) -> tuple[toy.Weights, jax.Array]:
    return toy.step(weights, x, y), jnp.tile(x[..., None, None], (1, 1, 1024, 1024))


weights = jax.device_put(toy.initialize(jax.random.key(0)), toy.COPIED)
total = jnp.zeros(())
for batch in toy.batches(60):
    weights, heatmap = step(weights, *jax.device_put(batch, toy.SPLIT))
    total += heatmap.sum()
