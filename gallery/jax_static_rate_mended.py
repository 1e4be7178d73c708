"""Mended: pass the number as an ordinary argument."""

import jax
import toy_jax as toy

step = jax.jit(toy.step)
weights = jax.device_put(toy.initialize(jax.random.key(0)), toy.COPIED)
for number, batch in enumerate(toy.batches()):
    x, y = jax.device_put(batch, toy.SPLIT)
    weights = step(weights, x, y, rate=0.1 * 0.9**number)
