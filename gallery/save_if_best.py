"""Saves when this core's own score improves, and the cores disagree."""

import torch
import torch_xla
import torch_xla.core.xla_model as xm
import toy


def train(rank: int) -> None:
    model = toy.classifier().to(torch_xla.device())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    best = float("inf")
    for _ in range(5):
        toy.train_epoch(model, optimizer)
        loss = toy.validation_loss(model).item()
        if loss < best:  # error[per-core-branch]
            best = loss
            xm.save(model.state_dict(), "best.pt")
            xm.rendezvous("saved")


if __name__ == "__main__":
    torch_xla.launch(train, start_method="fork")
