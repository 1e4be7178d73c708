"""A vision transformer under Lightning, moved to the TPU before Lightning has started its ranks."""

import lightning
import torch
import torch_xla
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset

SIDE, PATCH, WIDTH, CLASSES = 16, 4, 32, 10


class VisionTransformer(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.patches = nn.Conv2d(3, WIDTH, PATCH, stride=PATCH)
        self.positions = nn.Parameter(torch.randn((SIDE // PATCH) ** 2, WIDTH))
        self.encoder = nn.TransformerEncoderLayer(WIDTH, 4, 2 * WIDTH, batch_first=True)
        self.head = nn.Linear(WIDTH, CLASSES)

    def loss(self, images: Tensor, labels: Tensor) -> Tensor:
        tokens = self.patches(images).flatten(2).transpose(1, 2) + self.positions
        return nn.functional.cross_entropy(self.head(self.encoder(tokens).mean(1)), labels)

    def training_step(self, batch: list[Tensor]) -> Tensor:
        return self.loss(*batch)

    def validation_step(self, batch: list[Tensor]) -> None:
        self.log("val_loss", self.loss(*batch), sync_dist=True)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters())


def pictures(count: int) -> DataLoader:
    data = TensorDataset(torch.rand(count, 3, SIDE, SIDE), torch.randint(CLASSES, (count,)))
    return DataLoader(data, batch_size=8)


if __name__ == "__main__":
    lightning.seed_everything(0)
    model = VisionTransformer().to(torch_xla.device())  # error[device-before-launch]
    lightning.Trainer(accelerator="tpu", max_epochs=1).fit(model, pictures(640), pictures(64))
