"""Trains an encoder of BERT-base's size with Adam, in plain JAX, and prints its step times."""

import argparse
import json
import time
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

VOCABULARY, LENGTH, WIDTH, HEADS, LAYERS = 30522, 512, 768, 12, 12


def initial_state(key: Any) -> Any:
    keys = iter(jax.random.split(key, 4 * LAYERS + 3))

    def dense(rows: int, columns: int) -> Any:
        return {"w": 0.02 * jax.random.normal(next(keys), (rows, columns)), "b": jnp.zeros(columns)}

    def layer() -> Any:
        return {
            "qkv": dense(WIDTH, 3 * WIDTH),
            "out": dense(WIDTH, WIDTH),
            "up": dense(WIDTH, 4 * WIDTH),
            "down": dense(4 * WIDTH, WIDTH),
            "norms": jnp.ones((2, WIDTH)),
        }

    weights = {
        "words": dense(VOCABULARY, WIDTH)["w"],
        "places": dense(LENGTH, WIDTH)["w"],
        "layers": [layer() for _ in range(LAYERS)],
        "head": dense(WIDTH, 2),
    }
    return weights, jax.tree.map(jnp.zeros_like, weights), jax.tree.map(jnp.zeros_like, weights)


def loss_of(weights: Any, ids: Any, labels: Any) -> Any:
    def apply(dense: Any, x: Any) -> Any:
        return x @ dense["w"] + dense["b"]

    x = weights["words"][ids] + weights["places"]
    for layer in weights["layers"]:
        q, k, v = jnp.split(apply(layer["qkv"], x).reshape(*ids.shape, 3 * HEADS, -1), 3, axis=2)
        attention = jax.nn.softmax(jnp.einsum("bqhd,bkhd->bhqk", q, k) / 8)
        mixed = jnp.einsum("bhqk,bkhd->bqhd", attention, v).reshape(x.shape)
        x = jax.nn.standardize(x + apply(layer["out"], mixed)) * layer["norms"][0]
        hidden = jax.nn.gelu(apply(layer["up"], x))
        x = jax.nn.standardize(x + apply(layer["down"], hidden)) * layer["norms"][1]
    chances = jax.nn.log_softmax(apply(weights["head"], x[:, 0]))
    return -jnp.take_along_axis(chances, labels[:, None], axis=1).mean()


def train_step(state: Any, ids: Any, labels: Any) -> Any:
    weights, mean, square = state
    loss, gradients = jax.value_and_grad(loss_of)(weights, ids, labels)
    mean = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, mean, gradients)
    square = jax.tree.map(lambda s, g: 0.999 * s + 0.001 * g * g, square, gradients)
    weights = jax.tree.map(lambda w, m, s: w - 1e-5 * m / (s**0.5 + 1e-8), weights, mean, square)
    return (weights, mean, square), loss


def main(batch: int, steps: int, devices: int, memory: int) -> None:
    mesh = jax.sharding.Mesh(np.array(jax.devices()[:devices]), ("batch",))
    whole, split = (jax.NamedSharding(mesh, spec) for spec in (jax.P(), jax.P("batch")))
    state = jax.jit(initial_state, out_shardings=whole)(jax.random.key(0))
    rng = np.random.default_rng(0)

    def next_batch(size: int) -> Any:
        arrays = rng.integers(VOCABULARY, size=(size, LENGTH)), rng.integers(2, size=size)
        return jax.device_put(arrays, split)

    def compile_for(size: int) -> Any:
        step = jax.jit(train_step, donate_argnums=0, out_shardings=whole)
        return step.lower(state, *next_batch(size)).compile()

    step = compile_for(batch)
    while memory:
        analysis = step.memory_analysis()
        room = (memory - analysis.argument_size_in_bytes) / analysis.temp_size_in_bytes
        if room >= 1:
            break
        batch = max(1, min(batch - 1, int(batch * room)))
        step = compile_for(batch)

    seconds = []
    for _ in range(steps):
        started = time.perf_counter()
        state, loss = step(state, *next_batch(batch))
        float(loss)
        seconds.append(time.perf_counter() - started)
    print(json.dumps({"batch": batch, "step_seconds": seconds}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, default=128)
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--devices", type=int, default=1)
    parser.add_argument("--memory", type=int, default=0, help="shrink the batch to fit these bytes")
    main(**vars(parser.parse_args()))
