"""Mended: combine the cores' values with xm.mesh_reduce."""

from statistics import mean

import torch
import torch_xla
import torch_xla.core.xla_model as xm
import toy


def train(rank: int) -> None:
    model = toy.classifier().to(torch_xla.device())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    toy.train_epoch(model, optimizer)
    correct = count = 0
    with torch.no_grad():
        for x, y in toy.sharded_loader(toy.samples(128)):
            correct += (model(x).argmax(1) == y).sum().item()
            count += len(y)
    accuracy = xm.mesh_reduce("accuracy", correct / count, mean)
    xm.master_print(f"accuracy: {accuracy:.1%}")


if __name__ == "__main__":
    torch_xla.launch(train, start_method="fork")
