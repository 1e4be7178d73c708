"""Fails on the last core alone, while the others wait for it."""

import torch
import torch_xla
import torch_xla.core.xla_model as xm
import torch_xla.runtime as xr
import toy


def train(rank: int) -> None:
    model = toy.classifier().to(torch_xla.device())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    toy.train_epoch(model, optimizer)
    shards = [f"part-{number}" for number in range(1, xr.world_size())]
    shard = shards[rank]  # error[crash-on-some-cores]
    xm.rendezvous("loaded", shard.encode())


if __name__ == "__main__":
    torch_xla.launch(train, start_method="fork")
