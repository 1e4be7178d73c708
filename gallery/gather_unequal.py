"""Gathers predictions of which each core has its own number."""

import torch
import torch_xla
import torch_xla.core.xla_model as xm
import torch_xla.runtime as xr
import toy


def train(rank: int) -> None:
    model = toy.classifier().to(torch_xla.device())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    toy.train_epoch(model, optimizer)
    x = toy.samples(10).tensors[0][rank :: xr.world_size()]
    scores = xm.all_gather(model(x.to(torch_xla.device())))  # error[mismatched-shapes]
    xm.master_print(scores.cpu().shape)


if __name__ == "__main__":
    torch_xla.launch(train, start_method="fork")
