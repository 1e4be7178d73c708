"""Mended: do not call .double() on the model."""

import torch
import torch_xla
import torch_xla.core.xla_model as xm
import toy
from torch.nn.functional import cross_entropy


def train(rank: int) -> None:
    torch.manual_seed(0)
    model = torch.nn.Linear(toy.FEATURES, 8192).to(torch_xla.device())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for x, y in toy.sharded_loader(toy.samples()):
        optimizer.zero_grad()
        logits = model(x.to(model.weight.dtype))
        cross_entropy(logits, y).backward()
        xm.optimizer_step(optimizer)


if __name__ == "__main__":
    torch_xla.launch(train, start_method="fork")
