"""Seeds each core by its rank before it makes the model."""

import torch
import torch_xla
import toy


def train(rank: int) -> None:
    torch.manual_seed(rank)
    model = torch.nn.Linear(toy.FEATURES, toy.CLASSES).to(torch_xla.device())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)  # error[weights-start-apart]
    toy.train_epoch(model, optimizer)


if __name__ == "__main__":
    torch_xla.launch(train, start_method="fork")
