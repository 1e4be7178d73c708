"""Selects the tokens that count with a mask, whose number changes."""

import torch
import torch_xla
import torch_xla.core.xla_model as xm
import toy
from torch.utils.data import TensorDataset


def train(rank: int) -> None:
    model = toy.classifier().to(torch_xla.device())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    tokens = torch.randn(640, 400, toy.FEATURES, generator=torch.Generator().manual_seed(0))
    for (x,) in toy.sharded_loader(TensorDataset(tokens)):
        optimizer.zero_grad()
        loss = model(x).square()[x[..., 0] > 0].sum()  # warning[recompile]
        (loss / 1000).backward()
        xm.optimizer_step(optimizer)


if __name__ == "__main__":
    torch_xla.launch(train, start_method="fork")
