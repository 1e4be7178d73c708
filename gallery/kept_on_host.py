"""Keeps every step's output on the host."""

import torch
import torch_xla
import torch_xla.core.xla_model as xm
import toy
from torch.nn.functional import cross_entropy


def train(rank: int) -> None:
    model = toy.classifier().to(torch_xla.device())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    heatmaps = []
    for x, y in toy.sharded_loader(toy.samples(400_000)):
        optimizer.zero_grad()
        scores = model(x)
        cross_entropy(scores, y).backward()
        heatmap = scores.detach()[..., None, None].repeat(1, 1, 64, 1024)
        xm.optimizer_step(optimizer, barrier=True)
        heatmaps.append(heatmap.cpu())  # error[host-growth]


if __name__ == "__main__":
    torch_xla.launch(train, start_method="fork")
