"""Jits a new function in every step."""

import jax
import toy_jax as toy

weights = jax.device_put(toy.initialize(jax.random.key(0)), toy.COPIED)
for batch in toy.batches():
    step = jax.jit(lambda *arguments: toy.step(*arguments, rate=0.01))
    weights = step(weights, *jax.device_put(batch, toy.SPLIT))  # warning[recompile]
