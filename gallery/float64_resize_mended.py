"""Mended: cast the tensor to float32 with .float() before it goes to the TPU."""

import numpy as np
import torch
import torch_xla
import torch_xla.core.xla_model as xm
import toy
from torch.nn.functional import cross_entropy, interpolate
from torch.utils.data import TensorDataset


def train(rank: int) -> None:
    pixels = np.random.default_rng(0).integers(256, size=(640, 1, 2, 2))
    data = TensorDataset(torch.from_numpy(pixels / 255).float(), torch.arange(640) % toy.CLASSES)
    model = toy.classifier().to(torch_xla.device())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for x, y in toy.sharded_loader(data):
        optimizer.zero_grad()
        larger = interpolate(x, size=4, mode="bilinear")
        cross_entropy(model(larger.flatten(1).float()), y).backward()
        xm.optimizer_step(optimizer)


if __name__ == "__main__":
    torch_xla.launch(train, start_method="fork")
