"""The data and the model that the gallery's JAX scripts share."""

from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

Weights = list[jax.Array]

_MESH = Mesh(np.array(jax.devices()), ("cores",))
COPIED = NamedSharding(_MESH, PartitionSpec())
SPLIT = NamedSharding(_MESH, PartitionSpec("cores"))


def batches(count: int = 10) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    random = np.random.default_rng(0)
    for _ in range(count):
        yield (
            random.standard_normal((24, 16), np.float32),
            random.standard_normal((24, 4), np.float32),
        )


def initialize(key: jax.Array) -> Weights:
    first, second = jax.random.split(key)
    return [jax.random.normal(first, (16, 32)) / 4, jax.random.normal(second, (32, 4)) / 4]


def loss(weights: Weights, x: jax.Array, y: jax.Array) -> jax.Array:
    return jnp.mean((jnp.tanh(x @ weights[0]) @ weights[1] - y) ** 2)


def descend(weights: Weights, gradients: Weights, rate: float = 0.1) -> Weights:
    return [weight - rate * gradient for weight, gradient in zip(weights, gradients, strict=True)]


def step(weights: Weights, x: jax.Array, y: jax.Array, rate: float = 0.1) -> Weights:
    return descend(weights, jax.grad(loss)(weights, x, y), rate)
