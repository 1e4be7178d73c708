"""Runs a small JAX training step on every core, as many times as it is told."""

import sys

import jax
import numpy as np

mesh = jax.sharding.Mesh(np.array(jax.devices()), ("cores",))
by_rows = jax.NamedSharding(mesh, jax.P("cores"))
step = jax.jit(lambda w, x: w - jax.grad(lambda w: ((x @ w) ** 2).mean())(w))
weight = jax.device_put(np.ones((300, 300), np.float32), jax.NamedSharding(mesh, jax.P()))
random = np.random.default_rng(0)
for _ in range(int(sys.argv[1])):
    weight = step(weight, jax.device_put(random.random((8, 300), np.float32), by_rows))
weight.block_until_ready()
