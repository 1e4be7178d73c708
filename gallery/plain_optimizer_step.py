"""Steps its optimizer as on one GPU."""

import torch
import torch_xla
import toy
from torch.nn.functional import cross_entropy


def train(rank: int) -> None:
    model = toy.classifier().to(torch_xla.device())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for x, y in toy.sharded_loader(toy.samples()):
        optimizer.zero_grad()
        cross_entropy(model(x), y).backward()
        optimizer.step()  # error[gradients-not-reduced]


if __name__ == "__main__":
    torch_xla.launch(train, start_method="fork")
