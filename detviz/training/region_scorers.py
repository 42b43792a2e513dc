"""R-CNN's last two steps, on the fine-tuned CNN's features: an SVM and a ridge regressor for each class."""

from collections import deque
from dataclasses import dataclass

import numpy as np
import torch
from sklearn.linear_model import Ridge
from threadpoolctl import threadpool_limits

from detviz.detectors.rcnn.network import RCNN
from detviz.ops.boxes import iou_matrix
from detviz.training.photos import Progress, TrainingSet, map_on_threads
from detviz.training.svm import NEGATIVE_IOU, mine_hard_negatives
from detviz.training.targets import encode

REGRESSION_IOU = 0.6  # the regressors learn only from regions this close to an object
NEAR_REGIONS, RANDOM_REGIONS = 24, 200  # kept from each photo
MOST_RANDOM_REGIONS = 1_000_000  # kept from all of them, which is 2 GB of features
NEVER = -10.0  # the margin of a class that has no example


@dataclass(frozen=True)
class RegionFeatures:
    """N regions of the training photos, the labelled boxes among them."""

    features: np.ndarray  # N×D
    is_object: np.ndarray  # N
    classes: np.ndarray  # N, of the object that each overlaps most
    near: np.ndarray  # N, close enough to that object for regression
    deltas: np.ndarray  # N×4, onto that object
    negative: np.ndarray  # N×C


def _describe(network: RCNN, photos: TrainingSet, index: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    layout, device = photos.layouts[index], network.mean.device
    # An empty box heads the objects, so that a photo with none needs no case of its own.
    objects, classes = np.vstack([np.zeros((1, 4), np.float32), layout.boxes]), np.append(-1, layout.classes)
    regions = rng.permutation(layout.regions)
    count = min(RANDOM_REGIONS, MOST_RANDOM_REGIONS // len(photos.layouts))
    near = regions[count:][iou_matrix(regions[count:], objects).max(axis=1) >= REGRESSION_IOU]
    boxes = np.vstack([layout.boxes, regions[:count], near[:NEAR_REGIONS]])
    iou = iou_matrix(boxes, objects)
    owner = iou.argmax(axis=1)
    touched = (iou >= NEGATIVE_IOU) @ (classes[:, None] == np.arange(len(photos.class_names)))
    image, candidates = photos.photo(index).to(device), torch.from_numpy(boxes)
    chunks = candidates.to(device).split(32 if device.type == "cpu" else 512)
    features = torch.cat([network.embed(network.warp(image, chunk)) for chunk in chunks]).cpu().numpy()
    deltas = encode(torch.from_numpy(objects[owner]), candidates, network.box_weights).numpy()
    is_object = np.arange(len(boxes)) < len(layout.boxes)
    return features, is_object, classes[owner], iou.max(axis=1) >= REGRESSION_IOU, deltas, ~touched


@torch.no_grad()
def describe_regions(network: RCNN, photos: TrainingSet, seed: int, progress: Progress) -> RegionFeatures:
    rng, parts = np.random.default_rng(seed), []
    for index, layout in enumerate(photos.layouts):
        if len(layout.boxes) or len(layout.regions):
            parts.append(_describe(network, photos, index, rng))
        progress("Describing regions", index + 1, len(photos.layouts), "")
    return RegionFeatures(*map(np.concatenate, zip(*parts, strict=True)))


@torch.no_grad()
def fit_scorers(network: RCNN, regions: RegionFeatures, seed: int, progress: Progress) -> None:
    """Fill `network.svm` and `network.regressor`."""
    class_count, width = network.svm.weight.shape

    def fit(label: int) -> np.ndarray:
        """Five rows of weights, the bias last in each: the SVM's, then the regressor's."""
        rows = np.zeros((5, width + 1), np.float32)
        rows[0, -1] = NEVER
        own, eligible = regions.classes == label, regions.negative[:, label]
        positives = regions.features[own & regions.is_object]
        if len(positives) and eligible.any():
            (last,) = deque(mine_hard_negatives(positives, regions.features, eligible=eligible, seed=seed), maxlen=1)
            rows[0] = *last.weights, last.bias
            examples = own & regions.near
            ridge = Ridge(network.ridge_lambda).fit(regions.features[examples].astype(float), regions.deltas[examples])
            rows[1:] = np.column_stack([ridge.coef_, ridge.intercept_])
        return rows

    with threadpool_limits(1, "blas"):  # the classes already fill the cores
        fitted = torch.from_numpy(np.stack(map_on_threads(fit, class_count, "Mining hard negatives", progress)))
    for layer, rows in (network.svm, fitted[:, 0]), (network.regressor, fitted[:, 1:].flatten(0, 1)):
        layer.weight.copy_(rows[:, :-1])
        layer.bias.copy_(rows[:, -1])
