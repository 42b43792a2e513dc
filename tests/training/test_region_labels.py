import numpy as np
import pytest
import torch
from torchvision.models.detection._utils import Matcher
from torchvision.ops import box_iou

from detviz.training.region_labels import RegionExamples
from detviz.training.targets import sample_regions


def scene(seed, regions=600, objects=3):
    rng = np.random.default_rng(seed)
    corners = rng.uniform(0, 40, (regions + objects, 2))
    boxes = np.hstack([corners, corners + rng.uniform(10, 60, corners.shape)]).astype(np.float32)
    return boxes[objects:], boxes[:objects]


@pytest.mark.parametrize("seed", range(5))
def test_fine_tuning_labels_equal_torchvisions_matcher(seed):
    regions, objects = scene(seed)
    examples = RegionExamples.for_fine_tuning(regions, objects)
    expected = Matcher(0.5, 0.5)(box_iou(torch.tensor(objects), torch.tensor(examples.boxes)))
    assert examples.targets.tolist() == expected.tolist()


def test_fine_tuning_positives_are_those_that_training_draws_from():
    regions, objects = scene(0)
    examples = RegionExamples.for_fine_tuning(regions, objects)
    classes, everything = torch.zeros(1, len(objects), dtype=torch.long), 4 * len(examples.boxes)
    drawn, targets = sample_regions(torch.tensor(objects)[None], classes, torch.tensor(regions)[None], everything)
    assert sorted(drawn[targets.positive].tolist()) == sorted(examples.boxes[examples.positive].tolist())


def test_an_svm_takes_only_its_own_boxes_as_positive():
    cat, dog = [0, 0, 10, 10], [50, 0, 60, 10]
    regions = np.array([[0, 0, 10, 9], [0, 0, 10, 3], [0, 0, 10, 2.9], dog])
    examples = RegionExamples.for_svm(regions, np.array([dog, cat]), np.array([False, True]))
    assert np.flatnonzero(examples.ignored).tolist() == [0, 1]
    assert np.flatnonzero(examples.negative).tolist() == [2, 3, 4]
    assert examples.targets[5] == 1


def test_a_batch_is_32_positives_and_96_negatives_without_repeats():
    examples = RegionExamples.for_fine_tuning(*scene(1, regions=2000))
    batch = examples.batch(0)
    assert examples.positive[batch].tolist() == [True] * 32 + [False] * 96
    assert len(set(batch)) == 128
    assert set(examples.batch(1)) != set(batch)


def test_negatives_fill_the_batch_of_a_photo_without_objects():
    examples = RegionExamples.for_fine_tuning(scene(0)[0], np.zeros((0, 4)))
    assert examples.negative[examples.batch(0)].tolist() == [True] * 128
