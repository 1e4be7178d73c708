"""Mended: reduce the value with xm.mesh_reduce before the test."""

from statistics import mean

import torch
import torch_xla
import torch_xla.core.xla_model as xm
import toy
from torch.nn.functional import cross_entropy


def train(rank: int) -> None:
    model = toy.classifier().to(torch_xla.device())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    best, bad_epochs = float("inf"), 0
    for _ in range(8):
        for x, y in toy.sharded_loader(toy.samples()):
            optimizer.zero_grad()
            cross_entropy(model(x), y).backward()
            xm.optimizer_step(optimizer)
        loss = xm.mesh_reduce("loss", toy.validation_loss(model).item(), mean)
        if loss < best:
            best, bad_epochs = loss, 0
        else:
            bad_epochs += 1
        if bad_epochs >= 2:
            break


if __name__ == "__main__":
    torch_xla.launch(train, start_method="fork")
