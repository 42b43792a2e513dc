"""Selective search against slow, plain statements of the two papers, and against OpenCV's where that is installed."""

import cv2
import numpy as np
import pytest
from PIL import Image

from detviz import load_labels
from detviz.datasets.images import read_image
from detviz.ops import grouping, selective_search
from detviz.ops.boxes import iou, iou_matrix
from detviz.ops.segmentation import segment
from detviz.paths import RESOURCES

PHOTO = read_image(RESOURCES / "samples" / "all-together.jpg")
SMALL = np.asarray(Image.fromarray(PHOTO).resize((72, 48)))


def plain_segmentation(image, scale, smallest):
    height, width = image.shape[:2]
    edges = [
        (int(np.linalg.norm((image[y, x] - image[v, u]).astype(float)) * 16 + 0.5) / 16, (y, x), (v, u))
        for y, x in np.ndindex(height, width)
        for v, u in ((y, x + 1), (y + 1, x))
        if v < height and u < width
    ]
    numbers, inner = np.arange(height * width).reshape(height, width), np.zeros(height * width)
    for only_small in (False, True):
        for weight, p, q in sorted(edges, key=lambda edge: edge[0]):
            pair = [numbers[p], numbers[q]]
            sizes = np.array([np.count_nonzero(numbers == each) for each in pair])
            joins = sizes.min() < smallest if only_small else weight <= (inner[pair] + scale / sizes).min()
            if joins and pair[0] != pair[1]:
                numbers[numbers == pair[1]], inner[pair[0]] = pair[0], weight
    return numbers


@pytest.mark.parametrize(("scale", "smallest"), [(60, 1), (150, 20)])
def test_segments_are_felzenszwalb_and_huttenlochers(scale, smallest):
    image = cv2.GaussianBlur(SMALL.astype(np.float32), (7, 7), 0.8)
    (found,), expected = segment(image, [scale], smallest), plain_segmentation(image, scale, smallest)
    assert len(set(zip(found.flat, expected.flat, strict=True))) == len(np.unique(expected)) == found.max() + 1 > 20


@pytest.mark.parametrize("measures", selective_search.STRATEGIES)
def test_each_merge_joins_the_most_similar_neighbours_as_the_pixels_show_them(measures):
    (numbers,), bins = segment(SMALL.astype(np.float32), [300], 60), grouping.bin_pixels(SMALL)
    merges, regions = grouping.merge(grouping.measure(numbers, bins), measures), numbers.copy()

    def histograms(mask):
        colour = [np.histogram(channel, 25, (0, 256))[0] for channel in SMALL[mask].T]
        return np.ravel(colour) / (3 * mask.sum()), np.bincount(bins[mask, 3:].ravel(), None, 315) / (12 * mask.sum())

    def box_round(mask):
        ys, xs = np.nonzero(mask)
        return [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]

    def similarities(a, b):
        both = (regions == a) | (regions == b)
        x1, y1, x2, y2 = box_round(both)
        shared = [np.minimum(*two).sum() for two in zip(*(histograms(regions == each) for each in (a, b)), strict=True)]
        return np.array([*shared, 1 - both.mean(), 1 - (x2 - x1) * (y2 - y1) / both.size + both.mean()])

    used = np.isin(grouping.MEASURES, measures)
    assert len(merges.pairs) == numbers.max() > 15
    for step, pair in enumerate(merges.pairs.tolist()):
        np.testing.assert_array_equal(merges.owners(step)[numbers], regions)
        sides = [*zip(regions[1:].flat, regions[:-1].flat, strict=True)]
        sides += zip(regions[:, 1:].flat, regions[:, :-1].flat, strict=True)
        touching = {frozenset(each) for each in sides if each[0] != each[1]}
        assert frozenset(pair) in touching
        np.testing.assert_allclose(merges.similarities[step], similarities(*pair), atol=1e-5)
        assert merges.similarities[step] @ used > max(similarities(*each) @ used for each in touching) - 1e-5
        regions[np.isin(regions, pair)] = new = numbers.max() + 1 + step
        assert merges.boxes[new].tolist() == box_round(regions == new)


def test_every_region_is_a_recorded_box_and_every_box_is_accounted_for():
    found = selective_search.search(PHOTO)
    np.testing.assert_array_equal(found.boxes, selective_search.propose(PHOTO, 10**6))
    for region in range(0, len(found.boxes), 50):
        hierarchy, number = found.origin(region)
        assert (found.to_photo(found.hierarchies[hierarchy].merges.boxes[number]) == found.boxes[region]).all()
    boxes = np.concatenate([each.merges.boxes for each in found.hierarchies])
    is_wide = (boxes[:, 2:] - boxes[:, :2]).min(axis=1) >= 12
    np.testing.assert_array_equal(found.region_of >= 0, is_wide)
    assert iou(found.to_photo(boxes[is_wide]), found.boxes[found.region_of[is_wide]]).min() > 0.8999
    assert np.triu(iou_matrix(found.boxes, found.boxes), 1).max() < 0.9001


@pytest.mark.parametrize("shape", [(1, 1), (1, 5), (700, 2), (40, 40)])
def test_a_sliver_or_a_blank_is_one_region(shape):
    assert selective_search.propose(np.zeros((*shape, 3), np.uint8)).tolist() == [[0, 0, *shape[::-1]]]


def test_a_view_of_another_array_is_searched_like_a_copy():
    flipped = PHOTO[::4, ::-4, ::-1]
    np.testing.assert_array_equal(selective_search.propose(flipped), selective_search.propose(flipped.copy()))


def test_it_covers_the_samples_objects():
    labels = load_labels(RESOURCES / "samples" / "labels.json")
    best = [
        iou_matrix(labels.boxes[labels.rows_of(index)], selective_search.propose(read_image(image.path))).max(axis=1)
        for index, image in enumerate(labels.images)
    ]
    assert np.concatenate(best).mean() > 0.8


@pytest.mark.skipif(not hasattr(cv2, "ximgproc"), reason="this OpenCV has no contrib modules")
def test_segments_are_nearly_opencvs():
    """They differ only where rounding changes the order of two edges."""
    image = np.ascontiguousarray(PHOTO[::3, ::3])
    expected = cv2.ximgproc.segmentation.createGraphSegmentation(0.8, 150, 100).processImage(image)
    (found,) = segment(cv2.GaussianBlur(image.astype(np.float32), (0, 0), 0.8), [150], 100)
    shared = np.zeros((found.max() + 1, expected.max() + 1))
    np.add.at(shared, (found, expected), 1)
    assert min(shared.max(axis=0).sum(), shared.max(axis=1).sum()) > 0.9 * found.size
