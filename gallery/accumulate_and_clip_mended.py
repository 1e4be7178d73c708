"""Mended: sum each gradient with p.grad = xm.all_reduce."""

import torch
import torch_xla
import torch_xla.core.xla_model as xm
import torch_xla.runtime as xr
import toy
from torch.nn.functional import cross_entropy


def train(rank: int) -> None:
    model = toy.classifier().to(torch_xla.device())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step, (x, y) in enumerate(toy.sharded_loader(toy.samples())):
        cross_entropy(model(x), y).backward()
        if step % 2 == 1:
            for p in model.parameters():
                p.grad = xm.all_reduce(xm.REDUCE_SUM, p.grad, 1 / xr.world_size())
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()


if __name__ == "__main__":
    torch_xla.launch(train, start_method="fork")
