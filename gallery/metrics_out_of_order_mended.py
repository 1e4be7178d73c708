"""Mended: make these calls in the same order."""

from statistics import mean

import torch
import torch_xla
import torch_xla.core.xla_model as xm
import toy


def train(rank: int) -> None:
    model = toy.classifier().to(torch_xla.device())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    toy.train_epoch(model, optimizer)
    metrics = {"loss": 0.5, "accuracy": 0.9} if rank else {"accuracy": 0.9, "loss": 0.5}
    for name, value in sorted(metrics.items()):
        xm.master_print(name, xm.mesh_reduce(name, value, mean))


if __name__ == "__main__":
    torch_xla.launch(train, start_method="fork")
