"""Scales the learning rate by the world size before the launch, which opens the TPU."""

import torch
import torch_xla
import torch_xla.core.xla_model as xm
import torch_xla.runtime as xr
import toy
from torch.nn.functional import cross_entropy

rate = 0.02 * xr.world_size()  # error[device-before-launch]


def train(rank: int) -> None:
    model = toy.classifier().to(torch_xla.device())
    optimizer = torch.optim.SGD(model.parameters(), lr=rate)
    for x, y in toy.sharded_loader(toy.samples()):
        optimizer.zero_grad()
        cross_entropy(model(x), y).backward()
        xm.optimizer_step(optimizer)


if __name__ == "__main__":
    torch_xla.launch(train, start_method="fork")
