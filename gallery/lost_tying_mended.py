"""Mended: tie the weights again after the move."""

import torch
import torch_xla
import torch_xla.core.xla_model as xm
import toy
from torch.nn.functional import cross_entropy


def train(rank: int) -> None:
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Embedding(toy.CLASSES, 8), torch.nn.Linear(8, toy.CLASSES))
    model[1].weight = model[0].weight
    model.to(torch_xla.device())
    model[1].weight = model[0].weight
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _, y in toy.sharded_loader(toy.samples()):
        optimizer.zero_grad()
        cross_entropy(model(y), y).backward()
        xm.optimizer_step(optimizer)


if __name__ == "__main__":
    torch_xla.launch(train, start_method="fork")
