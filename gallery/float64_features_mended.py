"""Mended: cast the tensor to float32 with .float() before it goes to the TPU."""

import numpy as np
import torch
import torch_xla
import torch_xla.core.xla_model as xm
import toy
from torch.nn.functional import cross_entropy
from torch.utils.data import TensorDataset


def train(rank: int) -> None:
    table = np.random.default_rng(0).normal(size=(640, toy.FEATURES))
    data = TensorDataset(torch.from_numpy(table).float(), torch.arange(640) % toy.CLASSES)
    model = toy.classifier().to(torch_xla.device())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for x, y in toy.sharded_loader(data):
        optimizer.zero_grad()
        cross_entropy(model(x), y).backward()
        xm.optimizer_step(optimizer)


if __name__ == "__main__":
    torch_xla.launch(train, start_method="fork")
