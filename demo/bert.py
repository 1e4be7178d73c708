"""Fine-tunes multilingual BERT to flag toxic comments, on every core of a TPU."""

import argparse
import csv

import torch
import torch_xla
import torch_xla.core.xla_model as xm
import torch_xla.runtime as xr
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset
from torch_xla.distributed.parallel_loader import MpDeviceLoader
from transformers import (
    AutoModelForSequenceClassification,
    AutoTokenizer,
    get_linear_schedule_with_warmup,
)

MODEL = "google-bert/bert-base-multilingual-cased"


def read_comments(path: str, length: int) -> TensorDataset:
    with open(path, newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    tokens = AutoTokenizer.from_pretrained(MODEL)(
        [row["comment_text"] for row in rows],
        padding="max_length",
        truncation=True,
        max_length=length,
        return_tensors="pt",
    )
    labels = torch.tensor([int(row["toxic"]) for row in rows])
    return TensorDataset(tokens["input_ids"], tokens["attention_mask"], labels)


def train(
    rank: int, args: argparse.Namespace, train_set: TensorDataset, valid_set: TensorDataset
) -> None:
    device = torch_xla.device()
    train_sampler = DistributedSampler(train_set, xr.world_size(), rank)
    valid_sampler = DistributedSampler(valid_set, xr.world_size(), rank, shuffle=False)
    train_loader = MpDeviceLoader(DataLoader(train_set, args.batch, sampler=train_sampler), device)
    valid_loader = MpDeviceLoader(DataLoader(valid_set, args.batch, sampler=valid_sampler), device)

    model = AutoModelForSequenceClassification.from_pretrained(MODEL, num_labels=2).to(device)
    xm.broadcast_master_param(model)
    optimizer = torch.optim.AdamW(model.parameters(), lr=2e-5)
    schedule = get_linear_schedule_with_warmup(optimizer, 10, args.epochs * len(train_loader))

    for epoch in range(args.epochs):
        train_sampler.set_epoch(epoch)
        model.train()
        for ids, mask, labels in train_loader:
            optimizer.zero_grad()
            loss = model(input_ids=ids, attention_mask=mask, labels=labels).loss
            loss.backward()
            xm.optimizer_step(optimizer)
            schedule.step()

        model.eval()
        correct = torch.zeros((), dtype=torch.long, device=device)
        with torch.no_grad():
            for ids, mask, labels in valid_loader:
                logits = model(input_ids=ids, attention_mask=mask).logits
                correct += (logits.argmax(-1) == labels).sum()
        accuracy = xm.mesh_reduce("correct", correct.item(), sum) / valid_sampler.total_size
        xm.master_print(f"epoch {epoch + 1}: loss {loss.item():.3f}, accuracy {accuracy:.3f}")

    xm.save(model.state_dict(), args.out)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="a folder with train.csv and valid.csv")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--batch", type=int, default=16, help="for each core")
    parser.add_argument("--length", type=int, default=512)
    parser.add_argument("--out", default="bert.pt")
    args = parser.parse_args()
    sets = [read_comments(f"{args.data}/{part}.csv", args.length) for part in ("train", "valid")]
    torch_xla.launch(train, args=(args, *sets))
