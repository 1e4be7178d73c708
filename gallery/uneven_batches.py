"""Shards the data by hand, so that some cores get one batch more."""

import torch
import torch_xla
import torch_xla.core.xla_model as xm
import torch_xla.runtime as xr
import toy
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, Subset
from torch_xla.distributed.parallel_loader import MpDeviceLoader


def train(rank: int) -> None:
    model = toy.classifier().to(torch_xla.device())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    data = toy.samples(258)
    loader = DataLoader(Subset(data, range(rank, len(data), xr.world_size())), toy.BATCH)
    for x, y in MpDeviceLoader(loader, torch_xla.device()):
        optimizer.zero_grad()
        cross_entropy(model(x), y).backward()
        xm.optimizer_step(optimizer)  # error[uneven-batches]


if __name__ == "__main__":
    torch_xla.launch(train, start_method="fork")
