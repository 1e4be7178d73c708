"""Mended: call xm.broadcast_master_param(model)."""

import torch
import torch_xla
import torch_xla.core.xla_model as xm
import toy


def train(rank: int) -> None:
    torch.manual_seed(rank)
    model = torch.nn.Linear(toy.FEATURES, toy.CLASSES).to(torch_xla.device())
    xm.broadcast_master_param(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    toy.train_epoch(model, optimizer)


if __name__ == "__main__":
    torch_xla.launch(train, start_method="fork")
