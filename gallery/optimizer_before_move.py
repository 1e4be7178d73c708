"""Makes its optimizer before it moves the model."""

import torch
import torch_xla
import toy


def train(rank: int) -> None:
    model = toy.classifier()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)  # error[stale-optimizer]
    model.to(torch_xla.device())
    toy.train_epoch(model, optimizer)


if __name__ == "__main__":
    torch_xla.launch(train, start_method="fork")
