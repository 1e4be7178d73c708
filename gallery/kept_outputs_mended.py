"""Mended: keep a running sum."""

import torch
import torch_xla
import torch_xla.core.xla_model as xm
import toy
from torch.nn.functional import cross_entropy


def train(rank: int) -> None:
    model = toy.classifier().to(torch_xla.device())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    total = torch.zeros((), device=torch_xla.device())
    for x, y in toy.sharded_loader(toy.samples(8000)):
        optimizer.zero_grad()
        scores = model(x)
        cross_entropy(scores, y).backward()
        heatmap = scores.detach()[..., None, None].repeat(1, 1, 2048, 1024)
        total += heatmap.sum()
        xm.optimizer_step(optimizer)


if __name__ == "__main__":
    torch_xla.launch(train, start_method="fork")
