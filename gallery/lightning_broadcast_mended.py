"""Mended: use xm.mesh_reduce(tag, value, lambda values: values[0])."""

import torch
import torch_xla.core.xla_model as xm
import toy
from lightning_fabric import Fabric
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, Subset


def train(fabric: Fabric) -> None:
    data = toy.samples()
    chosen = torch.randperm(len(data))[:320].tolist() if fabric.is_global_zero else None
    chosen = xm.mesh_reduce("chosen", chosen, lambda values: values[0])
    model = toy.classifier()
    model, optimizer = fabric.setup(model, torch.optim.SGD(model.parameters(), lr=0.1))
    for x, y in fabric.setup_dataloaders(DataLoader(Subset(data, chosen), toy.BATCH)):
        optimizer.zero_grad()
        fabric.backward(cross_entropy(model(x), y))
        optimizer.step()


if __name__ == "__main__":
    torch.manual_seed(0)
    Fabric(accelerator="tpu").launch(train)
