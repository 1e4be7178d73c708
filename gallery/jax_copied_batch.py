"""Copies the batch to every device, as it does the weights."""

import jax
import toy_jax as toy

step = jax.jit(toy.step)
weights = jax.device_put(toy.initialize(jax.random.key(0)), toy.COPIED)
for batch in toy.batches():
    weights = step(weights, *jax.device_put(batch, toy.COPIED))  # warning[same-batches]
