"""DETR's family and OWL-ViT against Transformers itself."""

import copy
import json
from functools import cache

import numpy as np
import pytest
import torch
import transformers as hf
from PIL import Image
from seeded_transformers import KINDS, OWLS, WORDS, assert_replays, outputs_of, seeded, seeded_detector
from transformers.loss import loss_deformable_detr, loss_for_object_detection, loss_rt_detr

from detviz import InputError, load_detector
from detviz.cli.app import main
from detviz.datasets.images import read_image
from detviz.detectors.cpu.layers import FusedConv
from detviz.detectors.huggingface.files import cached_folder
from detviz.paths import RESOURCES
from detviz.pipeline.fate import Outcome
from detviz.pipeline.targets import Targets

WIDE = read_image(RESOURCES / "samples" / "all-together.jpg")
PHOTOS = {"wide": WIDE, "tall": WIDE[:, 470:], "square": WIDE[:301, :301]}
detector_of = cache(seeded_detector)


def between_scores(trace):
    """Thresholds that no rounding can decide."""
    scores = trace.replay(score_floor=0).detections.scores
    gaps = np.argsort(np.diff(scores))[:2]
    return [0.0, *((scores[gaps] + scores[gaps + 1]) / 2).tolist()]


@pytest.mark.parametrize("kind", [*KINDS, *OWLS])
def test_replay_equals_transformers_post_processing(kind):
    model, processor = seeded(kind)
    for pixels in PHOTOS.values():
        trace = detector_of(kind).trace(pixels)
        outputs = outputs_of(model, processor, pixels, WORDS if kind in OWLS else None)
        assert_replays(trace, outputs, processor, between_scores(trace))
        assert {block.lap for block in trace.model.architecture.blocks} - {None} == set(trace.timings)


@pytest.mark.parametrize("name", ["facebook/detr-resnet-50", "google/owlvit-base-patch32"])
def test_published_weights_replay_and_find_the_cat(name):
    if (folder := cached_folder(name)) is None:
        pytest.skip(f"{name} is not in Hugging Face's cache: `hf download {name}` puts it there")
    prompt = WORDS if "owl" in name else None
    kind = hf.OwlViTForObjectDetection if prompt else hf.DetrForObjectDetection
    options = {} if prompt else {"size": {"shortest_edge": 240, "longest_edge": 400}}
    processor = (hf.OwlViTProcessor if prompt else hf.DetrImageProcessor).from_pretrained(folder, **options)
    detector = load_detector(name, "cpu", prompt=prompt)
    trace = detector.trace(WIDE, None if prompt else 240)
    assert_replays(trace, outputs_of(kind.from_pretrained(folder), processor, WIDE, prompt), processor, (0.02, 0.1))
    found = trace.replay().detections
    assert "cat" in {detector.info.class_names[label] for label in found[: found.reaching(0.1)].labels}


@pytest.mark.parametrize("kind", ["detr", "conditional", "deformable", "two-stage", "rt-detr", "rf-detr", "yolos"])
def test_a_layer_answers_as_a_model_that_ends_there(kind):
    model, processor = seeded(kind)
    shorter = copy.deepcopy(model)
    if kind == "yolos":
        shorter.vit.encoder.layer, shorter.config.num_hidden_layers = shorter.vit.encoder.layer[:1], 1
    else:
        shorter.model.decoder.layers = shorter.model.decoder.layers[:1]
    outputs, (first, *_, last) = outputs_of(shorter, processor, WIDE), detector_of(kind).trace(WIDE).queries.layers
    np.testing.assert_allclose(first.all_logits, outputs.logits[0], atol=1e-4)
    np.testing.assert_allclose(first.offsets, outputs.pred_boxes[0], atol=1e-5)
    assert np.abs(first.offsets - last.offsets).max() > 0.01


def test_d_fine_answers_at_each_layer_as_if_that_were_its_chosen_one():
    model, processor = seeded("d-fine")
    shorter = copy.deepcopy(model)
    shorter.model.decoder.eval_idx = 0
    first, _, _ = detector_of("d-fine").trace(WIDE).queries.layers
    outputs = outputs_of(shorter, processor, WIDE)
    np.testing.assert_allclose(first.logits, outputs.logits[0], atol=1e-4)
    np.testing.assert_allclose(first.offsets, outputs.pred_boxes[0], atol=1e-5)


@pytest.mark.parametrize("kind", ["detr", "detr-padded", "conditional", "yolos"])
def test_attention_equals_transformers_own_weights(kind):
    model, processor = seeded(kind)
    eager = copy.deepcopy(model)
    eager.set_attn_implementation({"": "eager"})
    outputs = outputs_of(eager, processor, PHOTOS["tall"], output_attentions=True)
    wanted = [each[..., -40:, 1:-40] for each in outputs.attentions] if kind == "yolos" else outputs.cross_attentions
    for layer, weights in zip(detector_of(kind).trace(PHOTOS["tall"]).queries.layers, wanted, strict=True):
        np.testing.assert_allclose(layer.looks.weights(7).ravel(), weights[0, :, 7].mean(0), atol=1e-5)
        np.testing.assert_allclose(layer.looks.weights(7, head=1).ravel(), weights[0, 1, 7], atol=1e-5)


@pytest.mark.parametrize("kind", ["deformable", "rt-detr", "rt-detr-v2", "d-fine", "lw-detr", "rf-detr"])
def test_reading_the_maps_at_the_sampled_points_gives_the_attentions_output(kind):
    from scipy.ndimage import map_coordinates

    model, processor = seeded(kind)
    layer, given = model.model.decoder.layers[0], []
    attention = getattr(layer, "encoder_attn", None) or layer.cross_attn
    with attention.register_forward_hook(lambda *call: given.append(call[2][0][0, 7])):
        outputs_of(model, processor, WIDE)
    sampling, read = detector_of(kind).trace(WIDE).queries.layers[0].looks, []
    with torch.inference_mode():
        for head in range(sampling.heads):
            total = 0
            for point, weight, level in zip(*sampling.samples(7, head), sampling.levels, strict=True):
                cells = torch.tensor(level.features).permute(1, 2, 0)
                values = getattr(attention, "value_proj", torch.clone)(cells).chunk(sampling.heads, -1)[head]
                place = level.to_cells(point)[::-1, None]
                each = [
                    map_coordinates(plane, place, order=1, mode="grid-constant") for plane in values.permute(2, 0, 1)
                ]
                total = total + weight * np.concatenate(each)
            read.append(total)
        output = getattr(attention, "output_proj", torch.clone)(torch.tensor(np.concatenate(read)))
    np.testing.assert_allclose(output, given[0], atol=1e-3)


@pytest.mark.parametrize("kind", ["detr", "deformable", "rt-detr"])
def test_the_matching_equals_that_of_transformers_losses(kind):
    config, detector, rng = seeded(kind)[0].config, detector_of(kind), np.random.default_rng(1)
    if kind == "rt-detr":
        matcher = loss_rt_detr.RTDetrHungarianMatcher(config)
    else:
        kinds = {"detr": loss_for_object_detection.HungarianMatcher}
        matcher = kinds.get(kind, loss_deformable_detr.DeformableDetrHungarianMatcher)
        matcher = matcher(config.class_cost, config.bbox_cost, config.giou_cost)
    trace = detector.trace(WIDE)
    for count in (0, 1, 9, 45):  # the last is more than there are queries
        fractions = rng.uniform([0.3, 0.3, 0.05, 0.05], [0.7, 0.7, 0.6, 0.6], (count, 4)).astype(np.float32)
        boxes = np.hstack([fractions[:, :2] - fractions[:, 2:] / 2, fractions[:, :2] + fractions[:, 2:] / 2])
        labels = rng.integers(3, size=count)
        targets = Targets.among(trace.transform, boxes * [768, 512, 768, 512], labels, np.zeros(count, bool))
        for layer in trace.queries.layers:
            answers = {"logits": torch.tensor(layer.all_logits)[None], "pred_boxes": torch.tensor(layer.offsets)[None]}
            ((queries, places),) = matcher(
                answers, [{"class_labels": torch.tensor(labels), "boxes": torch.tensor(fractions)}]
            )
            matching = detector.match_queries(layer, targets)
            assert np.count_nonzero(matching.assignment >= 0) == len(queries) == min(count, 40)
            assert matching.queries[places.numpy()].tolist() == queries.tolist()


def test_a_querys_second_class_is_outscored_and_can_be_let_through():
    trace = detector_of("detr").trace(WIDE)
    replay = trace.replay(score_floor=0)
    source = int(replay.detections.sources[0])
    second = int(np.argsort(-replay.scores(source))[1])
    assert replay.fate(source, second).outcome is Outcome.OUTSCORED
    assert len(trace.replay(score_floor=0, multi_label=True).detections) == 40 * 3
    assert replay.scores(source).sum() + trace.queries.no_object(source) == pytest.approx(1)


@pytest.mark.parametrize("kind", ["detr", "detr-timm"])
def test_a_live_model_is_left_as_it_was_and_its_copy_is_fused(kind):
    model, processor = seeded(kind)
    live, state = copy.deepcopy(model).train().half(), torch.get_rng_state()
    before = repr(live)
    detector = load_detector(torch.nn.DataParallel(live), "cpu", ["a", "b", "c"], processor=processor)
    assert (repr(live), live.training, live.dtype) == (before, True, torch.half)
    assert torch.equal(state, torch.get_rng_state())
    assert any(isinstance(module, FusedConv) for module in detector.network.modules())
    assert detector.info.class_names == ("a", "b", "c") and not isinstance(detector.fingerprint, str)


def test_another_input_size_is_the_processors_at_that_size():
    model, _ = seeded("detr")
    processor = hf.DetrImageProcessor(size={"shortest_edge": 192, "longest_edge": 300})
    trace = detector_of("detr").trace(WIDE, 192)
    assert_replays(trace, outputs_of(model, processor, WIDE), processor, [0.0])


@pytest.mark.parametrize("kind", ["detr", "yolos", "owl-vit"])
def test_odd_photos_run_or_get_a_message(kind):
    for shape in ((3, 40, 3), (1, 1, 3), (1, 3000, 3)):
        try:
            assert detector_of(kind).trace(np.zeros(shape, np.uint8)).transform.photo == shape[1::-1]
        except InputError as error:
            assert shape != (1, 1, 3) and "too thin" in str(error)


def test_new_words_need_no_new_pass_over_the_photo():
    model, processor = seeded("owl-vit")
    detector, passes = load_detector(model, "cpu", processor=processor), []
    detector.network.owlvit.vision_model.register_forward_hook(lambda *_: passes.append(1))
    first = detector.trace(WIDE)
    other = load_detector(detector, prompt=" ladder,, a  hat ,ladder")
    trace = other.trace(WIDE.copy())
    assert len(passes) == 1 and trace.model.class_names == ("ladder", "a hat") != first.model.class_names
    assert other.fingerprint != detector.fingerprint == other.with_prompt(first.model.class_names).fingerprint
    assert_replays(trace, outputs_of(model, processor, WIDE, ["ladder", "a hat"]), processor, [0.0])
    other.trace(WIDE[::-1])
    assert len(passes) == 2


@pytest.mark.parametrize(
    ("kind", "prompt", "message"),
    [
        ("owl-vit", " , ", "empty"),
        ("owl-vit", [], "empty"),
        ("owl-vit", [["cat"]], "list of phrases"),
        ("owl-vit", ["cat " * 40], "too long"),
        ("owl-vit", ["caf\udce9"], "not valid text"),
        ("owl-vit", list(map(str, range(2001))), "2,000 at most"),
        ("detr", ["cat"], "takes no prompt"),
    ],
)
def test_a_bad_prompt_gets_a_message(kind, prompt, message):
    with pytest.raises(InputError, match=message):
        load_detector(detector_of(kind), prompt=prompt)


def test_a_box_that_another_phrase_took_has_that_cause_and_a_remedy(tmp_path, capsys, monkeypatch):
    detector = detector_of("owl-vit")
    trace = detector.trace(WIDE)
    ranked = np.sort(trace.phrases.logits, axis=1)
    source = int(ranked[:, -2].argmax())
    label = int(np.argsort(trace.phrases.logits[source])[-2])
    x1, y1, x2, y2 = trace.replay().box(source, label).tolist()
    labels = {
        "images": [{"id": 1, "file_name": "a.png"}],
        "categories": [{"id": 1, "name": WORDS[label]}],
        "annotations": [{"image_id": 1, "category_id": 1, "bbox": [x1, y1, x2 - x1, y2 - y1]}],
    }
    Image.fromarray(WIDE).save(tmp_path / "a.png")
    (tmp_path / "labels.json").write_text(json.dumps(labels))
    monkeypatch.setattr("detviz.detectors.loading.load_detector", lambda *_, **__: detector)
    with pytest.raises(SystemExit):
        main(["explain", str(tmp_path), "--iou", "0.95", "--confidence", "0.02"])
    printed = " ".join(capsys.readouterr().out.split())
    assert "Given the wrong class" in printed and "let every class of a box go on" in printed, printed
