"""Some of a photo's regions on a plane, on either side of one class's SVM."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from detviz.ops.boxes import iou_matrix
from detviz.ops.projection import Spread
from detviz.pipeline.head import Progress
from detviz.pipeline.trace import Trace
from detviz.training.region_labels import FINE_TUNING_IOU
from detviz.training.svm import NEGATIVE_IOU
from detviz.ui import theme
from detviz.ui.widgets.svm_plane import Cloud, SvmPlane

_BEST, _OTHERS = 40, 120  # each takes a pass through the CNN


class Sample(NamedTuple):
    sources: np.ndarray
    places: np.ndarray
    spread: Spread


def sample_regions(trace: Trace, label: int, progress: Progress) -> Sample:
    """The best for the class, and others at random."""
    head, warping, everything = trace.region_head, trace.warping, np.arange(len(trace.priors))
    assert head is not None and warping is not None
    scored = everything[head.outputs.has(everything)]
    ranked = scored[np.argsort(-head.scores(scored)[:, label], kind="stable")]
    sources = np.concatenate([ranked[:_BEST], np.random.default_rng(0).permutation(ranked[_BEST:])[:_OTHERS]])
    features, margins = warping.features(head.proposer.input_boxes(sources), progress), head.scores(sources)[:, label]
    spread = Spread.of(features, margins)
    return Sample(sources, spread.places(features, margins), spread)


def plane(
    sample: Sample,
    boxes: np.ndarray,
    objects: np.ndarray | None,
    name: str,
    own: np.ndarray,
    select: Callable[[int], object],
) -> SvmPlane:
    """`boxes` are the sample's, `objects` the labelled ones of the class, and `own` the selection's place, if any."""
    kinds, inks = np.zeros(len(boxes), int), [theme.CANDIDATE.named("region")]
    if objects is not None:
        kinds = np.digitize(iou_matrix(boxes, objects).max(axis=1, initial=0), [NEGATIVE_IOU, FINE_TUNING_IOU])
        inks = [
            theme.NEGATIVE.named(f"IoU under {NEGATIVE_IOU}"),
            theme.IGNORED.named("between"),
            theme.POSITIVE.named(f"IoU from {FINE_TUNING_IOU}"),
        ]
    clouds = [Cloud(sample.places[kinds == kind], ink) for kind, ink in enumerate(inks)]
    sources = sample.sources[np.argsort(kinds, kind="stable")]
    axis = "the SVM's margin: the line is its boundary, and the band ±1"
    return SvmPlane(
        (*clouds, Cloud(own, theme.SELECTED, 12, 1)),
        name,
        axis,
        pick=lambda row: row < len(sources) and select(int(sources[row])),
    )
