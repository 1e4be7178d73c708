"""Mended: step the scheduler on every core."""

import torch
import torch_xla
import torch_xla.core.xla_model as xm
import toy


def train(rank: int) -> None:
    model = toy.classifier().to(torch_xla.device())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
    for epoch in range(2):
        toy.train_epoch(model, optimizer)
        if xm.is_master_ordinal():
            print(f"epoch {epoch}")
        scheduler.step()


if __name__ == "__main__":
    torch_xla.launch(train, start_method="fork")
