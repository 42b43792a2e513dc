"""Training batches: mosaics of rescaled, flipped and recoloured photos.

A batch is planned in NumPy from the seed and the step alone, which makes a resumed run exact, and is then drawn
on the training device with one sampling call. Shapes: B canvases, G objects, R regions, both padded.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.data import Dataset

from detviz.detectors.torchvision.resnet import IMAGE_MEAN
from detviz.ops.boxes import area, sizes
from detviz.training.photos import Layout

MOSAIC_CHANCE, MIXUP_CHANCE = 0.6, 0.25
CALM_FROM = 0.9  # share of the run after which canvases hold one photo, as they will in use
MOSAIC_SCALES, SINGLE_SCALES = (0.45, 1.2), (0.65, 1.6)
LEAST_VISIBLE, LEAST_SIDE = 0.25, 4  # what must be left of an object that a tile cuts
REGIONS = 1536
_LUMA = np.array([0.299, 0.587, 0.114])


class Plan(NamedTuple):
    photos: Tensor  # B×4, the photo in each tile
    splits: Tensor  # B×2, the point where the tiles meet
    placements: Tensor  # B×4×6: canvas = photo × scale (x, y) + offset (x, y); then the photo's width and height
    colours: Tensor  # B×3×4, an affine map of RGB
    blends: Tensor  # B, how much of the previous canvas shows through
    boxes: Tensor  # B×G×4
    classes: Tensor  # B×G, −1 for padding
    regions: Tensor  # B×R×4, without area for padding


def _padded(rows: list[np.ndarray], fill: int, length: int) -> Tensor:
    table = np.full((len(rows), length, *rows[0].shape[1:]), fill, rows[0].dtype)
    for line, row in zip(table, rows, strict=True):
        line[: len(row)] = row
    return torch.from_numpy(table)


def _colour_map(rng: np.random.Generator) -> np.ndarray:
    saturation, contrast, brightness = rng.uniform((0.4, 0.65, 0.7), (1.5, 1.35, 1.3))
    matrix = saturation * np.eye(3) + (1 - saturation) * _LUMA + rng.normal(0, 0.03, (3, 3))
    return brightness * np.column_stack([contrast * matrix, np.full(3, 0.45 * (1 - contrast))])


def _move(boxes: np.ndarray, placement: np.ndarray, tile: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Boxes on the canvas, cut to their tile, and which of them are still worth learning from."""
    moved = boxes * placement[[0, 1, 0, 1]] + placement[[2, 3, 2, 3]]
    if placement[0] < 0:
        moved = moved[:, [2, 1, 0, 3]]
    cut = np.clip(moved, tile[[0, 1, 0, 1]], tile[[2, 3, 2, 3]])
    return cut, (sizes(cut) >= LEAST_SIDE).all(axis=1) & (area(cut) >= LEAST_VISIBLE * area(moved))


class Planner(Dataset[Plan]):
    """The plan of every step. Each epoch puts every photo in the first tile of one canvas."""

    def __init__(self, layouts: list[Layout], canvas: tuple[int, int], batch_size: int, steps: int, seed: int) -> None:
        self.layouts, self.canvas, self.batch_size, self.steps, self.seed = layouts, canvas, batch_size, steps, seed

    def __getitem__(self, step: int) -> Plan:
        rng = np.random.default_rng([self.seed, 0, step])
        epochs, places = np.divmod(step * self.batch_size + np.arange(self.batch_size), len(self.layouts))
        orders = {
            epoch: np.random.default_rng([self.seed, 1, epoch]).permutation(len(self.layouts)) for epoch in {*epochs}
        }
        photos = rng.integers(len(self.layouts), size=(self.batch_size, 4))
        photos[:, 0] = [orders[epoch][place] for epoch, place in zip(epochs, places, strict=True)]
        wild = step < CALM_FROM * self.steps
        canvases = [self._canvas(row, wild and rng.random() < MOSAIC_CHANCE, rng) for row in photos]
        splits, placements, *contents = zip(*canvases, strict=True)
        mixed = (rng.random(self.batch_size) < MIXUP_CHANCE) & wild & (self.batch_size > 1)
        boxes, classes, regions = (
            [np.concatenate([rows[i], rows[i - 1]]) if mixed[i] else rows[i] for i in range(self.batch_size)]
            for rows in contents
        )
        regions = [rows[rng.permutation(len(rows))[:REGIONS]] for rows in regions]
        most = max(1, *map(len, boxes))
        return Plan(
            torch.from_numpy(photos),
            torch.from_numpy(np.stack(splits)),
            torch.from_numpy(np.stack(placements)),
            torch.from_numpy(np.stack([_colour_map(rng) for _ in photos])).float(),
            torch.from_numpy(mixed * rng.uniform(0.4, 0.6, self.batch_size)).float(),
            _padded(boxes, 0, most),
            _padded(classes, -1, most),
            _padded(regions, 0, REGIONS),
        )

    def _canvas(self, photos: np.ndarray, mosaic: bool, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        width, height = self.canvas
        x, y = split = (np.round(rng.uniform(0.3, 0.7, 2) * self.canvas) if mosaic else np.array(self.canvas)).astype(
            "f"
        )
        tiles = np.array([[0, 0, x, y], [x, 0, width, y], [0, y, x, height], [x, y, width, height]], np.float32)
        placements = np.ones((4, 6), np.float32)
        boxes, classes, regions = [], [], []
        for photo, tile, placement in zip(photos[: 4 if mosaic else 1], tiles, placements, strict=False):
            layout = self.layouts[photo]
            zoom = rng.uniform(*np.log(MOSAIC_SCALES if mosaic else SINGLE_SCALES))
            scale = np.exp(zoom + rng.uniform(-0.12, 0.12, 2))
            offset = tile[:2] + rng.random(2) * (tile[2:] - tile[:2] - scale * layout.size)
            if rng.random() < 0.5:
                offset[0] += scale[0] * layout.size[0]
                scale[0] *= -1
            placement[:] = *scale, *offset, *layout.size
            cut, kept = _move(layout.boxes, placement, tile)
            boxes.append(cut[kept])
            classes.append(layout.classes[kept])
            cut, kept = _move(layout.regions, placement, tile)
            regions.append(cut[kept])
        return split, placements, np.concatenate(boxes), np.concatenate(classes), np.concatenate(regions)


def draw(plan: Plan, pixels: Tensor, canvas: tuple[int, int]) -> Tensor:
    """The B×3×H×W canvases of a plan, in 0 to 1, on the plan's device."""
    device, side = plan.splits.device, pixels.shape[1]
    x, y = (torch.arange(length, device=device) + 0.5 for length in canvas)
    tile = (x > plan.splits[:, :1])[:, None, :] + 2 * (y > plan.splits[:, 1:])[:, :, None]
    placement = plan.placements.mT.gather(2, tile.flatten(1)[:, None].expand(-1, 6, -1)).unflatten(2, tile.shape[1:])
    scale_x, scale_y, offset_x, offset_y, width, height = placement.unbind(1)
    source_x, source_y = (x - offset_x) / scale_x, (y[:, None] - offset_y) / scale_y
    inside = (source_x >= 0.5) & (source_x <= width - 0.5) & (source_y >= 0.5) & (source_y <= height - 0.5)

    # A canvas's four photos are stacked into one tall source, so that one grid reaches them all.
    sources = pixels[plan.photos.to(pixels.device)].to(device).flatten(1, 2).permute(0, 3, 1, 2).float()
    grid = torch.stack([source_x * (2 / side) - 1, (source_y + tile * side) / (2 * side) - 1], dim=-1)
    images = functional.grid_sample(sources, grid, align_corners=False) / 255
    images = (plan.colours[..., :3] @ images.flatten(2) + plan.colours[..., 3:]).clamp(0, 1).view_as(images)
    images = torch.stack([images[:, i].where(inside, mean) for i, mean in enumerate(IMAGE_MEAN)], dim=1)
    return images.lerp(images.roll(1, 0), plan.blends[:, None, None, None])
