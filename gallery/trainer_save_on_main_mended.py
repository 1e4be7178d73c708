"""Mended: move this one out of any branch."""

import torch_xla
import toy
from torch import Tensor, nn
from torch.utils.data import StackDataset
from transformers import Trainer, TrainingArguments


class Classifier(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = toy.classifier()

    def forward(self, x: Tensor, labels: Tensor) -> dict[str, Tensor]:
        return {"loss": nn.functional.cross_entropy(self.layers(x), labels)}


def train(rank: int) -> None:
    x, labels = toy.samples().tensors
    args = TrainingArguments(
        "out", num_train_epochs=1, optim="adamw_torch", save_strategy="no", report_to=[]
    )
    trainer = Trainer(Classifier(), args, train_dataset=StackDataset(x=x, labels=labels))
    trainer.train()
    trainer.save_model()


if __name__ == "__main__":
    torch_xla.launch(train, start_method="fork")
