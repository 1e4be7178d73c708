"""Reads the whole data set on every core."""

import torch
import torch_xla
import torch_xla.core.xla_model as xm
import toy
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader
from torch_xla.distributed.parallel_loader import MpDeviceLoader


def train(rank: int) -> None:
    model = toy.classifier().to(torch_xla.device())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    data = toy.samples()
    loader = DataLoader(data, toy.BATCH)  # warning[same-batches]
    for x, y in MpDeviceLoader(loader, torch_xla.device()):
        optimizer.zero_grad()
        cross_entropy(model(x), y).backward()
        xm.optimizer_step(optimizer)


if __name__ == "__main__":
    torch_xla.launch(train, start_method="fork")
