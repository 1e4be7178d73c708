"""Drops the rows that it does not want, so that batches differ in size."""

import jax
import toy_jax as toy

step = jax.jit(toy.step)
weights = jax.device_put(toy.initialize(jax.random.key(0)), toy.COPIED)
for number, (x, y) in enumerate(toy.batches(6)):
    x, y = x[: 24 - 4 * number], y[: 24 - 4 * number]
    weights = step(weights, *jax.device_put((x, y), toy.SPLIT))  # warning[recompile]
