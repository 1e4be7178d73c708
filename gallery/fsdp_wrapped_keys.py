"""Saves a model that FSDPv2 wraps, in the file that the plain model is loaded from."""

import numpy
import torch
import torch_xla
import torch_xla.distributed.spmd as xs
import torch_xla.runtime as xr
import toy
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader
from torch_xla.distributed.parallel_loader import MpDeviceLoader
from torch_xla.experimental.spmd_fully_sharded_data_parallel import SpmdFullyShardedDataParallel

if __name__ == "__main__":
    xr.use_spmd()
    cores = xr.global_runtime_device_count()
    mesh = xs.Mesh(numpy.arange(cores), (cores,), ("fsdp",))
    model = SpmdFullyShardedDataParallel(toy.classifier(), mesh=mesh)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    loader, rows = DataLoader(toy.samples(), toy.BATCH), xs.ShardingSpec(mesh, ("fsdp", None))
    for x, y in MpDeviceLoader(loader, torch_xla.device(), input_sharding=rows):
        optimizer.zero_grad()
        cross_entropy(model(x), y).backward()
        optimizer.step()
    state = {key: weight.cpu() for key, weight in model.state_dict().items()}
    torch.save(state, "pytorch_model.bin")  # warning[wrapped-checkpoint-keys]
