"""Mended: sum it on the device and read the sum once an epoch."""

import torch
import torch_xla
import torch_xla.core.xla_model as xm
import toy
from torch.nn.functional import cross_entropy


def train(rank: int) -> None:
    model = toy.classifier().to(torch_xla.device())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    total = torch.zeros((), device=torch_xla.device())
    for x, y in toy.sharded_loader(toy.samples()):
        optimizer.zero_grad()
        loss = cross_entropy(model(x), y)
        total += loss.detach()
        loss.backward()
        xm.optimizer_step(optimizer)
    print(f"core {rank}: {total.item():.2f}")


if __name__ == "__main__":
    torch_xla.launch(train, start_method="fork")
