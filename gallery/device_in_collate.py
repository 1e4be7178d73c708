"""Moves each batch to the TPU inside a loader's worker."""

import torch
import torch_xla
import torch_xla.core.xla_model as xm
import torch_xla.runtime as xr
import toy
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, DistributedSampler, default_collate
from torch_xla.distributed.parallel_loader import MpDeviceLoader


def collate(samples: list[tuple[torch.Tensor, ...]]) -> tuple[torch.Tensor, torch.Tensor]:
    x, y = default_collate(samples)
    return x.to("xla"), y.to("xla")  # error[device-in-loader-worker]


def train(rank: int) -> None:
    model = toy.classifier().to(torch_xla.device())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    data = toy.samples()
    sampler = DistributedSampler(data, xr.world_size(), rank)
    loader = DataLoader(data, toy.BATCH, sampler=sampler, collate_fn=collate, num_workers=1)
    for x, y in MpDeviceLoader(loader, torch_xla.device()):
        optimizer.zero_grad()
        cross_entropy(model(x), y).backward()
        xm.optimizer_step(optimizer)


if __name__ == "__main__":
    torch_xla.launch(train, start_method="fork")
