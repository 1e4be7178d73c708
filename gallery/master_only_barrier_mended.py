"""Mended: move this one out of any branch."""

import torch
import torch_xla
import torch_xla.core.xla_model as xm
import toy


def train(rank: int) -> None:
    model = toy.classifier().to(torch_xla.device())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    toy.train_epoch(model, optimizer)
    if xm.is_master_ordinal():
        xm.save(model.state_dict(), "model.pt")
    xm.rendezvous("saved")


if __name__ == "__main__":
    torch_xla.launch(train, start_method="fork")
