"""Passes its decaying learning rate as a static argument."""

import jax
import toy_jax as toy

step = jax.jit(toy.step, static_argnames="rate")
weights = jax.device_put(toy.initialize(jax.random.key(0)), toy.COPIED)
for number, batch in enumerate(toy.batches()):
    x, y = jax.device_put(batch, toy.SPLIT)
    weights = step(weights, x, y, rate=0.1 * 0.9**number)  # warning[recompile]
