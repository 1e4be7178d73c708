"""Anneals the exponent of its loss, which is built into the program."""

import torch
import torch_xla
import torch_xla.core.xla_model as xm
import toy
from torch.nn.functional import cross_entropy


def train(rank: int) -> None:
    model = toy.classifier().to(torch_xla.device())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step, (x, y) in enumerate(toy.sharded_loader(toy.samples())):
        optimizer.zero_grad()
        focus = 1.5 + 0.9**step
        losses = cross_entropy(model(x), y, reduction="none") ** focus  # warning[recompile]
        losses.mean().backward()
        xm.optimizer_step(optimizer)


if __name__ == "__main__":
    torch_xla.launch(train, start_method="fork")
