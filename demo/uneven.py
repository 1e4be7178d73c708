"""The DenseNet training with a common mistake: the data is sharded by hand. On a TPU it hangs."""

import argparse

import torch
import torch_xla
import torch_xla.core.xla_model as xm
import torch_xla.distributed.xla_multiprocessing as xmp
import torch_xla.runtime as xr
from torch.utils.data import DataLoader, Subset
from torch_xla.distributed.parallel_loader import MpDeviceLoader
from torchvision import datasets, models, transforms


def train(rank: int, args: argparse.Namespace) -> None:
    device = torch_xla.device()
    prepare = transforms.Compose([transforms.Resize((224, 224)), transforms.ToTensor()])
    flowers = datasets.ImageFolder(f"{args.data}/train", prepare)
    shard = Subset(flowers, range(rank, len(flowers), xr.world_size()))
    loader = MpDeviceLoader(DataLoader(shard, batch_size=16, shuffle=True), device)

    torch.manual_seed(0)
    model = models.densenet201(num_classes=len(flowers.classes)).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    for epoch in range(3):
        for images, labels in loader:
            optimizer.zero_grad()
            loss = torch.nn.functional.cross_entropy(model(images), labels)
            loss.backward()
            xm.optimizer_step(optimizer)
        mean_loss = xm.mesh_reduce("loss", loss.item(), lambda losses: sum(losses) / len(losses))
        xm.master_print(f"epoch {epoch + 1}: loss {mean_loss:.3f}")
    xm.save(model.state_dict(), "densenet.pt")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="a folder with train/CLASS/*.jpg")
    xmp.spawn(train, args=(parser.parse_args(),), start_method="fork")
