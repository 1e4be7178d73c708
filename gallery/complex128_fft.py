"""With 64-bit types on, the FFT of NumPy's float64 data is one of complex128."""

import jax
import jax.numpy as jnp
import numpy as np

jax.config.update("jax_enable_x64", True)


@jax.pmap
def power(signals: jax.Array) -> jax.Array:
    spectrum = jnp.fft.fft(signals)  # error[refused-type]
    return (spectrum.real**2 + spectrum.imag**2).mean()


print(power(np.random.default_rng(0).normal(size=(jax.device_count(), 8, 256))))
