"""Mended: move the model to the device first."""

import torch
import torch_xla
import toy


def train(rank: int) -> None:
    model = toy.classifier().to(torch_xla.device())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    toy.train_epoch(model, optimizer)


if __name__ == "__main__":
    torch_xla.launch(train, start_method="fork")
