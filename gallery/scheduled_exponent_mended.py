"""Mended: keep the number in a tensor on the device."""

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
        focus = torch.tensor(1.5 + 0.9**step).to(x.device)
        losses = cross_entropy(model(x), y, reduction="none") ** focus
        losses.mean().backward()
        xm.optimizer_step(optimizer)


if __name__ == "__main__":
    torch_xla.launch(train, start_method="fork")
