"""Photos of red and green squares, which the worked example's detector finds, with YOLO labels."""

import numpy as np
from PIL import Image


def write_patches(root, photos=24, seed=0, side=256):
    random = np.random.default_rng(seed)
    (root / "images").mkdir(parents=True)
    (root / "labels").mkdir()
    for number in range(photos):
        pixels, rows = np.full((side, side, 3), 110, np.uint8), []
        for cell in random.choice(16, 3, replace=False):
            kind, size = random.integers(2), random.choice([32, 32, 28, 12])
            x, y = cell % 4 * 64, cell // 4 * 64
            pixels[y : y + size, x : x + size] = np.where(np.arange(3) == kind, random.integers(170, 256), 20)
            rows.append(f"{kind} {(x + size / 2) / side} {(y + size / 2) / side} {size / side} {size / side}")
        Image.fromarray(pixels).save(root / "images" / f"{number}.png")
        (root / "labels" / f"{number}.txt").write_text("\n".join(rows))
    (root / "data.yaml").write_text("names: [red, green]")
    return root
