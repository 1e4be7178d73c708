"""Trains a transformer on every core, with or without the hooks that watch it for the rules."""

import argparse

import torch
import torch_xla
import torch_xla.core.xla_model as xm
import torch_xla.runtime as xr
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset
from torch_xla.distributed.parallel_loader import MpDeviceLoader

from tpuready.hooks.findings import watchers

BATCH = 8


def train(rank: int, args: argparse.Namespace) -> None:
    if args.unwatched:
        watchers.clear()
    torch.manual_seed(0)
    layers = [
        torch.nn.TransformerEncoderLayer(256, 4, 512, batch_first=True) for _ in range(args.layers)
    ]
    model = torch.nn.Sequential(torch.nn.Embedding(999, 256), *layers, torch.nn.Linear(256, 999))
    model.to(torch_xla.device())
    optimizer = torch.optim.AdamW(model.parameters())
    data = TensorDataset(torch.randint(999, (args.batches * BATCH * xr.world_size(), 16)))
    sampler = DistributedSampler(data, xr.world_size(), rank)
    loader = MpDeviceLoader(DataLoader(data, BATCH, sampler=sampler), torch_xla.device())
    for _ in range(args.epochs):
        for (tokens,) in loader:
            optimizer.zero_grad()
            loss = torch.nn.functional.cross_entropy(model(tokens).mT, tokens)
            loss.backward()
            xm.optimizer_step(optimizer)
        xm.master_print(loss.item())


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    for name in ("--layers", "--epochs", "--batches"):
        parser.add_argument(name, type=int, required=True)
    parser.add_argument("--unwatched", action="store_true")
    torch_xla.launch(train, args=(parser.parse_args(),), start_method="fork")
