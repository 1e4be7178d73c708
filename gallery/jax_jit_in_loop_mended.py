"""Mended: call jax.jit once, outside the loop."""

import jax
import toy_jax as toy

weights = jax.device_put(toy.initialize(jax.random.key(0)), toy.COPIED)
step = jax.jit(lambda *arguments: toy.step(*arguments, rate=0.01))
for batch in toy.batches():
    weights = step(weights, *jax.device_put(batch, toy.SPLIT))
