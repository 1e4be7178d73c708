"""Trains a transformer on every core, and prints what the hooks that watch it have taken."""

import argparse
import functools
import time
from collections.abc import Callable
from typing import Any

import torch
import torch_xla
import torch_xla.core.xla_model as xm
import torch_xla.runtime as xr
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset
from torch_xla.distributed.parallel_loader import MpDeviceLoader

from tpuready.hooks.findings import watchers

BATCH = 8


def timed(spent: list[float], watch: Callable[..., None], *args: Any, **kwargs: Any) -> None:
    started = time.thread_time()
    watch(*args, **kwargs)
    spent.append(time.thread_time() - started)


def train(rank: int, args: argparse.Namespace) -> None:
    spent: list[float] = []
    watchers.update({name: functools.partial(timed, spent, it) for name, it in watchers.items()})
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
    print("watching", sum(spent))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    for name in ("--layers", "--epochs", "--batches"):
        parser.add_argument(name, type=int, required=True)
    torch_xla.launch(train, args=(parser.parse_args(),), start_method="fork")
