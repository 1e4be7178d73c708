"""Mended: run over the padded batch and mask the result."""

import torch
import torch_xla
import torch_xla.core.xla_model as xm
import torch_xla.runtime as xr
import toy
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset


def train(rank: int) -> None:
    torch.manual_seed(0)
    model = torch.nn.LSTM(toy.FEATURES, 8, batch_first=True).to(torch_xla.device())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    data = TensorDataset(torch.randn(640, 6, toy.FEATURES), torch.randint(1, 7, (640,)))
    sampler = DistributedSampler(data, xr.world_size(), rank)
    for x, lengths in DataLoader(data, toy.BATCH, sampler=sampler):
        optimizer.zero_grad()
        x = x.to(torch_xla.device())
        mask = (torch.arange(6) < lengths[:, None]).to(x.device)
        (model(x)[0] * mask[..., None]).square().sum().backward()
        xm.optimizer_step(optimizer, barrier=True)


if __name__ == "__main__":
    torch_xla.launch(train, start_method="fork")
