"""A user's function as a detector."""

import numpy as np
import pytest
import torch
from torchvision.ops import batched_nms
from toy_detectors import python_blocks

from detviz import InputError, load_detector

PIXELS = np.zeros((90, 120, 3), np.uint8)
BOX = [[10, 10, 50, 50]]


def trace(returned):
    return load_detector(lambda _: returned, class_names=["cat", "dog"]).trace(PIXELS)


def test_replay_is_torchvisions_nms_of_what_it_returns():
    generator = torch.Generator().manual_seed(0)
    corners, sides = torch.rand(2, 300, 2, generator=generator) * 50
    boxes, scores = torch.hstack([corners, corners + sides + 5]), torch.rand(300, generator=generator)
    labels = torch.randint(2, (300,), generator=generator)
    recorded = trace({"boxes": boxes.clone().requires_grad_(), "scores": scores, "labels": labels})
    for limit in (0.2, 0.6):
        kept = batched_nms(boxes, scores, labels, limit)
        kept = kept[scores[kept] > 0.3][:100]
        found = recorded.replay(nms_iou=limit, score_floor=0.3).detections
        np.testing.assert_array_equal(found.boxes, boxes[kept])
        np.testing.assert_array_equal(found.labels, labels[kept])


def test_it_may_find_nothing_and_may_write_on_its_array():
    def scribble(pixels):
        pixels[:] = 255
        return [], [], []

    assert not len(load_detector(scribble, class_names=["cat"]).trace(PIXELS).replay().detections)
    assert not PIXELS.any()


@pytest.mark.parametrize(
    ("returned", "words"),
    [
        (None, "not this NoneType"),
        (np.zeros((3, 6)), "not this ndarray"),
        ((BOX, [0.5, 0.4], [0]), r"not the shapes \(1, 4\), \(2,\) and \(1,\)"),
        (([[60, 60, 20, 20]], [0.5], [0]), "x1, y1, x2, y2"),
        (([[0.1, 0.1, 0.6, 0.9]], [0.5], [0]), "fractions of the photo"),
        (([[0, 0, np.nan, 9]], [0.5], [0]), "NaN"),
        ((BOX, [87], [0]), "the score 87"),
        ((BOX, [np.nan], [0]), "the score nan"),
        ((BOX, [0.5], [2]), "the label 2, but class_names covers the labels 0 to 1"),
        ((BOX, [1], [0.5]), "the label 0.5"),
        ((BOX, [0.5], ["cat"]), "labels that are not an array of numbers"),
    ],
)
def test_a_wrong_answer_is_named(returned, words):
    with pytest.raises(InputError, match=words):
        trace(returned)


def test_it_needs_names():
    with pytest.raises(InputError, match="class_names="):
        load_detector(lambda _: None)


def test_the_manuals_example_gives_the_models_own_detections(detector_named):
    from detviz.detectors.weights import load_network, weights_path
    from detviz.paths import RESOURCES

    (source,), (model, spec) = python_blocks("functions.md"), load_network(weights_path("retinanet"))
    photo, own = RESOURCES / "samples" / "all-together.jpg", detector_named("retinanet")
    names = {"model": model.eval(), "names": own.info.class_names}
    exec(source.replace('detviz.show("photos/", detector)', ""), names)
    found = names["detector"].trace(photo).replay(nms_iou=spec.nms_iou, score_floor=0.3).detections
    np.testing.assert_allclose(found.boxes, own.trace(photo).replay(score_floor=0.3).detections.boxes, atol=0.05)
