"""Makes the demo's data: comments in several languages, and pictures of flowers."""

import csv
import random
import sys
from pathlib import Path

from PIL import Image, ImageDraw

KIND = ["thank you", "gracias amigo", "très utile", "teşekkürler", "спасибо", "ottimo lavoro"]
RUDE = ["go away", "qué tontería", "tais-toi", "saçmalık", "чепуха", "che sciocchezza"]
PETALS = {"daisy": "white", "poppy": "red", "iris": "purple", "sunflower": "gold"}

# 8 cores at batch 16 get 8 full batches each, and 3 pictures are left over.
TRAINING_PICTURES = 8 * 16 * 8 + 3


def write_comments(path: Path, count: int, rng: random.Random) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["comment_text", "toxic"])
        for _ in range(count):
            toxic = rng.random() < 0.2
            phrases = rng.choices(KIND + RUDE if toxic else KIND, k=rng.randint(2, 60))
            writer.writerow([", ".join(phrases), int(toxic)])


def write_pictures(folder: Path, count: int, rng: random.Random) -> None:
    for number in range(count):
        name, colour = list(PETALS.items())[number % len(PETALS)]
        picture = Image.new("RGB", (64, 64), (20, rng.randint(80, 160), 40))
        x, y = rng.randint(0, 32), rng.randint(0, 32)
        ImageDraw.Draw(picture).ellipse((x, y, x + 30, y + 30), fill=colour)
        (folder / name).mkdir(parents=True, exist_ok=True)
        picture.save(folder / name / f"{number}.jpg")


if __name__ == "__main__":
    root, rng = Path(sys.argv[1]), random.Random(0)
    write_comments(root / "comments" / "train.csv", 10_000, rng)
    write_comments(root / "comments" / "valid.csv", 250, rng)
    write_pictures(root / "flowers" / "train", TRAINING_PICTURES, rng)
    write_pictures(root / "flowers" / "valid", 128, rng)
