"""Mended: reduce the value with xm.mesh_reduce before the test."""

from statistics import mean

import torch
import torch_xla
import torch_xla.core.xla_model as xm
import toy


def train(rank: int) -> None:
    model = toy.classifier().to(torch_xla.device())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    best = float("inf")
    for _ in range(5):
        toy.train_epoch(model, optimizer)
        loss = xm.mesh_reduce("loss", toy.validation_loss(model).item(), mean)
        if loss < best:
            best = loss
            xm.save(model.state_dict(), "best.pt")
            xm.rendezvous("saved")


if __name__ == "__main__":
    torch_xla.launch(train, start_method="fork")
