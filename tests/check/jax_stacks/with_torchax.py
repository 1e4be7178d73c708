import os

import jax
import optax
import torch
import torchax
import torchax.train
from torch.utils.data import DataLoader, TensorDataset
from torchax import interop

torchax.enable_globally()
mesh = jax.make_mesh((4,), ("data",), axis_types=(jax.sharding.AxisType.Auto,))
rows = jax.NamedSharding(mesh, jax.P("data"))

layers = torch.nn.Linear(256, 512), torch.nn.GELU(), torch.nn.Linear(512, 10)
model = interop.JittableModule(torch.nn.Sequential(*layers).to("jax"))
optimizer = optax.adam(1e-3)
weights, state = model.params, interop.call_jax(optimizer.init, model.params)
step = torchax.train.make_train_step(
    lambda *args: model.functional_call("forward", *args),
    torch.nn.functional.cross_entropy,
    optimizer,
)
step = interop.jax_jit(step, kwargs_for_jax_jit={"donate_argnums": (0, 2)})

for batch in DataLoader(TensorDataset(torch.randn(640, 256), torch.arange(640) % 10), 64):
    x, y = (part.to("jax").apply_jax(jax.device_put, rows) for part in batch)
    loss, weights, state = step(weights, model.buffers, state, x, y)
assert loss.isfinite().item()

torchax.save_checkpoint({"weights": weights}, os.path.abspath("saved"), step=1)
assert torchax.load_checkpoint(os.path.abspath("saved"))["weights"].keys() == weights.keys()
