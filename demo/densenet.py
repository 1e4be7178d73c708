"""Trains DenseNet201 to tell flowers apart, on every core of a TPU."""

import argparse

import torch
import torch_xla
import torch_xla.core.xla_model as xm
import torch_xla.distributed.xla_multiprocessing as xmp
import torch_xla.runtime as xr
from torch.utils.data import DataLoader, DistributedSampler
from torch_xla.distributed.parallel_loader import MpDeviceLoader
from torchvision import datasets, models, transforms


def train(rank: int, args: argparse.Namespace) -> None:
    device = torch_xla.device()
    prepare = transforms.Compose([transforms.Resize((224, 224)), transforms.ToTensor()])
    train_set = datasets.ImageFolder(f"{args.data}/train", prepare)
    valid_set = datasets.ImageFolder(f"{args.data}/valid", prepare)
    train_sampler = DistributedSampler(train_set, xr.world_size(), rank)
    valid_sampler = DistributedSampler(valid_set, xr.world_size(), rank, shuffle=False)
    train_loader = DataLoader(train_set, args.batch, sampler=train_sampler, num_workers=1)
    valid_loader = DataLoader(valid_set, args.batch, sampler=valid_sampler)

    torch.manual_seed(0)
    model = models.densenet201(num_classes=len(train_set.classes)).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)

    best = 0.0
    for epoch in range(args.epochs):
        train_sampler.set_epoch(epoch)
        model.train()
        for images, labels in MpDeviceLoader(train_loader, device):
            optimizer.zero_grad()
            loss = torch.nn.functional.cross_entropy(model(images), labels)
            loss.backward()
            xm.optimizer_step(optimizer)

        model.eval()
        correct = torch.zeros((), dtype=torch.long, device=device)
        with torch.no_grad():
            for images, labels in MpDeviceLoader(valid_loader, device):
                correct += (model(images).argmax(-1) == labels).sum()
        accuracy = xm.all_reduce(xm.REDUCE_SUM, correct).item() / valid_sampler.total_size
        xm.master_print(f"epoch {epoch + 1}: loss {loss.item():.3f}, accuracy {accuracy:.3f}")
        if accuracy > best:
            best = accuracy
            xm.save(model.state_dict(), args.out)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="a folder with train/CLASS/*.jpg and valid/CLASS/*.jpg")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--batch", type=int, default=16, help="for each core")
    parser.add_argument("--out", default="densenet.pt")
    xmp.spawn(train, args=(parser.parse_args(),), start_method="fork")
