"""Mended: pad every batch to one fixed length."""

import jax
import numpy as np
import toy_jax as toy

step = jax.jit(toy.step)
weights = jax.device_put(toy.initialize(jax.random.key(0)), toy.COPIED)
for number, (x, y) in enumerate(toy.batches(6)):
    x, y = x[: 24 - 4 * number], y[: 24 - 4 * number]
    x, y = (np.pad(it, ((0, 4 * number), (0, 0))) for it in (x, y))
    weights = step(weights, *jax.device_put((x, y), toy.SPLIT))
