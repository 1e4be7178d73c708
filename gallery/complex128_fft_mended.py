"""Mended: leave jax_enable_x64 off."""

import jax
import jax.numpy as jnp
import numpy as np


@jax.pmap
def power(signals: jax.Array) -> jax.Array:
    spectrum = jnp.fft.fft(signals)
    return (spectrum.real**2 + spectrum.imag**2).mean()


print(power(np.random.default_rng(0).normal(size=(jax.device_count(), 8, 256))))
