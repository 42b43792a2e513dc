from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps
from sklearn.metrics import average_precision_score
from spoiling import spoil

import detviz
from detviz.datasets.tables import ImageEntry, Labels, Results
from detviz.explain.audit import LIKELY, mended
from detviz.paths import RESOURCES


def sound(photos=200, seed=0):
    """Labels, and a good detector's boxes on them with some false alarms."""
    random, count = np.random.default_rng(seed), 3 * photos
    corners = np.column_stack([np.arange(count) % 3 * 200 + 40, np.full(count, 60)])
    boxes = np.hstack([corners, corners + random.uniform(60, 110, (count, 2))])
    images, classes = np.arange(count) // 3, random.integers(6, size=count)
    entries = tuple(ImageEntry(f"{number}.jpg", None, 640, 480) for number in range(photos))
    labels = Labels(images=entries, class_names=tuple("abcdef"), image_index=images, boxes=boxes, classes=classes)
    results = Results(
        image_index=np.tile(images, 2),
        boxes=np.vstack([boxes + random.normal(0, 2, (count, 4)), boxes + np.array([0, 250, 0, 250])]),
        classes=np.concatenate([classes, random.integers(6, size=count)]),
        scores=np.concatenate([random.uniform(0.8, 1, count), random.uniform(0.05, 0.3, count)]),
    )
    return labels, results


def likely(labels, results):
    return [each for each in detviz.audit(labels, results) if each.score >= LIKELY]


def test_sound_labels_are_not_suspect():
    assert not likely(*sound())


@pytest.mark.parametrize("seed", [0, 1])
def test_spoilt_labels_come_first_with_their_kind_and_their_fixes_restore_the_score(seed):
    labels, results = sound()
    spoilt, kinds = spoil(labels, seed)
    suspects, scores = detviz.audit(spoilt, results), np.zeros(len(labels.images))
    assert [each.score for each in suspects] == sorted((each.score for each in suspects), reverse=True)
    for each in suspects:
        scores[each.photo] = max(scores[each.photo], each.score)
    assert average_precision_score(np.isin(np.arange(len(scores)), labels.image_index[kinds != ""]), scores) > 0.95
    for each in (chosen := likely(spoilt, results)):
        assert each.kind in kinds[labels.rows_of(each.photo)]
    before, after = (detviz.evaluate(each, results, "voc").mean_ap for each in (spoilt, mended(spoilt, chosen)))
    assert before < 0.96 and after > 0.98


def test_a_wrong_class_is_replaced_and_a_second_label_is_deleted():
    labels, results = sound()
    twice = labels.take(np.append(np.arange(len(labels)), 0))
    twice.boxes[-1] += 1
    twice.classes[5] = (twice.classes[5] + 1) % 6
    by_kind = {each.kind: each for each in likely(twice, results)}
    assert by_kind["class"].caption == " → ".join(labels.class_names[each.classes[5]] for each in (twice, labels))
    fixed = mended(twice, by_kind.values())
    assert by_kind.keys() == {"class", "duplicate"} and sorted(fixed.classes) == sorted(labels.classes)


def test_no_detections_and_no_labels_give_no_suspects():
    labels, results = sound(3)
    assert not detviz.audit(labels, results.take(np.zeros(0, int)))
    assert {each.kind for each in detviz.audit(labels.take(np.zeros(0, int)), results)} <= {"missing"}


def test_a_photo_on_both_sides_of_a_split_is_found_but_not_one_where_something_moved(tmp_path):
    photo = Image.open(RESOURCES / "samples" / "astronaut.jpg").convert("RGB")
    moved = photo.copy()
    moved.paste((255, 255, 255), (20, 300, 70, 350))
    others = [ImageEnhance.Brightness(photo.resize((300, 280))).enhance(0.8), ImageOps.mirror(photo), moved]
    for number, each in enumerate([photo, *others, photo.rotate(90)]):
        each.save(tmp_path / f"{number}.jpg", quality=60)
    labels, results = sound(5)
    images = tuple(replace(image, path=tmp_path / image.name) for image in labels.images)
    splits = {"train": np.array([0]), "val": np.arange(1, 5), "trainval": np.arange(5)}
    leaks = [
        each for each in detviz.audit(replace(labels, images=images, splits=splits), results) if each.kind == "leak"
    ]
    assert sorted((each.image, each.twin.name, "mirror" in each.text) for each in leaks) == [
        ("1.jpg", "0.jpg", False),
        ("2.jpg", "0.jpg", True),
    ]
