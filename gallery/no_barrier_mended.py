"""Mended: call torch_xla.sync() after each step."""

import torch
import torch_xla
import torch_xla.core.xla_model as xm
import torch_xla.runtime as xr
import toy
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, DistributedSampler


def train(rank: int) -> None:
    model = toy.classifier().to(torch_xla.device())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    data = toy.samples()
    sampler = DistributedSampler(data, xr.world_size(), rank)
    for x, y in DataLoader(data, toy.BATCH, sampler=sampler):
        optimizer.zero_grad()
        cross_entropy(model(x.to(torch_xla.device())), y.to(torch_xla.device())).backward()
        xm.optimizer_step(optimizer)
        torch_xla.sync()
    xm.save(model.state_dict(), "model.pt")


if __name__ == "__main__":
    torch_xla.launch(train, start_method="fork")
