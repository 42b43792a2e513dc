"""Traces built by hand on a 128×128 photo, so that an object is lost exactly where a test wants it lost."""

from types import SimpleNamespace

import numpy as np

from detviz.datasets.classes import match_classes
from detviz.datasets.tables import ImageEntry, Labels
from detviz.detectors.function import FunctionDetector
from detviz.evaluation.scoring import Scoring
from detviz.explain.case import Case
from detviz.ops.coding import DeltaCoder, DistanceCoder
from detviz.pipeline.architecture import RESIZE, Architecture, Block, final_blocks
from detviz.pipeline.dense import DenseOutput
from detviz.pipeline.level import Level
from detviz.pipeline.model import ModelInfo
from detviz.pipeline.priors import PriorGrid, PriorKind
from detviz.pipeline.proposals import NetworkProposer, SearchProposer
from detviz.pipeline.region_head import HeadCache, Pooling, RegionHead
from detviz.pipeline.settings import Settings
from detviz.pipeline.steps import dense_steps, rpn_steps, search_steps
from detviz.pipeline.trace import Trace
from detviz.pipeline.transform import ImageTransform

TRANSFORM = ImageTransform((128, 128), (128, 128), (128, 128))
LEVELS = (Level("P4", np.zeros((1, 8, 8), np.float32), (16, 16)),)
NAMES = ("background", "dog", "cat")
DOG = (32, 32, 64, 64)
ON_DOG, BESIDE_DOG, FAR = 3 * 8 + 3, 3 * 8 + 4, 6 * 8 + 6
"""The anchor that equals DOG, the next one to the right, and one that does not touch it."""
CODER = DeltaCoder()
POOLING = Pooling("align", 7, 2, (0,), (1 / 16,))


def _dense(side, coder, classes, said, centerness=None):
    """`said` gives an anchor's scores and box. The others score nothing and shrink to a speck."""
    centres = np.stack(np.meshgrid(np.arange(8), np.arange(8)), axis=-1).reshape(-1, 2) * 16
    anchors = np.hstack([centres - side / 2, centres + side / 2]).astype(np.float32)
    boxes, scores = np.hstack([centres - 1, centres + 1]).astype(np.float32), np.full((64, classes), 1e-4)
    for anchor, (score, box) in said.items():
        scores[anchor], boxes[anchor] = score, box
    logits = np.log(scores / (1 - scores)).astype(np.float32)
    grid = PriorGrid(PriorKind.ANCHOR if centerness is None else PriorKind.POINT, anchors, LEVELS, (1,))
    return DenseOutput(TRANSFORM, grid, logits, coder.encode(boxes, anchors), coder, centerness)


def _model(stages, prior, steps, names, first_label):
    blocks = (RESIZE, *(Block(stage, (), "", stage) for stage in (*stages, "scores")), *final_blocks("scores"))
    described = {"architecture": Architecture(blocks), "prior": prior, "head_steps": steps}
    return ModelInfo(
        title="Built", class_names=names, first_label=first_label, defaults=Settings(), input_size=128, **described
    )


def _two_stage(stages, steps, proposer, count, answers):
    """`answers` gives the head's dog and cat scores and its box for a source. The others are background."""

    def head(regions, _):
        scores, offsets = np.tile([1e-4, 1e-4], (len(regions), 1)), np.zeros((len(regions), 3, 4), np.float32)
        for source, (score, box) in answers.items():
            region = proposer.input_boxes(np.array([source]))
            rows = (regions == region).all(axis=1)
            scores[rows], offsets[rows] = score, CODER.encode(np.array([box], np.float32), region)
        return np.log(np.column_stack([1 - scores.sum(axis=1), scores])).astype(np.float32), offsets

    second = RegionHead(TRANSFORM, proposer, HeadCache(head, count, 3), CODER, POOLING, Settings().score_floor)
    return Trace(_model(stages, proposer.priors.kind, steps, NAMES, 1), TRANSFORM, None, LEVELS, {}, second)


def with_rpn(proposed, answers):
    proposer = NetworkProposer(_dense(32, CODER, 1, proposed), 1e-3)
    return _two_stage(("anchors", "proposals", "roi"), rpn_steps(), proposer, 64, answers)


def with_search(regions, answers):
    proposer = SearchProposer(TRANSFORM, SimpleNamespace(boxes=np.array(regions, np.float32)))
    return _two_stage(("proposals", "roi"), search_steps(), proposer, len(regions), answers)


def one_stage(said, points=False):
    """Scores are for dog and cat. With points, centerness is 1 and a score is the root of what is given."""
    kind = PriorKind.POINT if points else PriorKind.ANCHOR
    model = _model((kind.stage,), kind, dense_steps(kind, centerness=points), NAMES[1:], 0)
    output = _dense(16, DistanceCoder(), 2, said, np.full(64, 30, np.float32)) if points else _dense(32, CODER, 2, said)
    return Trace(model, TRANSFORM, None, LEVELS, {}, output)


def tiled(answers):
    """`answers` gives the dog boxes of each pass, in its own pixels: four tiles of 80 at 0 and 48, then the photo."""
    passes = iter(answers)

    def function(_):
        boxes = next(passes, [])
        return boxes, [0.9] * len(boxes), [0] * len(boxes)

    return FunctionDetector(function, NAMES[1:]).trace(np.zeros((128, 128, 3), np.uint8), tile=80)


def labels_of(*boxes, name="dog", **columns):
    zeros = np.zeros(len(boxes))
    return Labels(
        images=(ImageEntry("photo"),), class_names=(name,), image_index=zeros, boxes=boxes, classes=zeros, **columns
    )


def case(trace, labels, protocol="coco", cap=None, **settings):
    mapping = match_classes(trace.model.class_names, labels.class_names)
    return Case(labels, mapping, Scoring(protocol, 0.5, cap), trace.replay(**settings))
