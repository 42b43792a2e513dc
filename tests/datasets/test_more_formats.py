"""CSV in its several dialects, and what the other formats hold beside plain boxes."""

import json

import numpy as np
import pytest
from samples import BOXES, LABELS, NAMES, voc, write

from detviz.datasets.load import load_detections, load_labels
from detviz.errors import InputError
from detviz.evaluation.report import evaluate

ROBOFLOW = "filename,width,height,class,xmin,ymin,xmax,ymax\na.jpg,200,100,cat,20,10,120,60\n"
ROBOFLOW += "a.jpg,200,100,traffic light,150,50,190,90\n"
TABLES = {
    "Roboflow and TensorFlow": ROBOFLOW,
    "keras-retinanet": "set/a.jpg,20,10,120,60,cat\nset/a.jpg,150,50,190,90,traffic light\nset/b.jpg,,,,,\n",
    "DeepForest": ",image_path,xmin,ymin,xmax,ymax,label\n0,a.jpg,20,10,120,60,cat\n"
    "1,a.jpg,150,50,190,90,traffic light",
    "Open Images": "ImageID,Source,LabelName,Confidence,XMin,XMax,YMin,YMax,IsOccluded,IsGroupOf\n"
    "a,xclick,cat,1,0.1,0.6,0.1,0.6,0,-1\na,xclick,traffic light,1,0.75,0.95,0.5,0.9,0,0\n",
    "corner and size": "image,label,x,y,width,height\na.jpg,cat,20,10,100,50\na.jpg,traffic light,150,50,40,40\n",
    "a German spreadsheet": "sep=;\r\nBoxes;;;;;\r\n;;;;;\r\nFile Name;Class;X Min;Y Min;X Max;Y Max;\r\n"
    'a.jpg;cat;20,0;10;120;60;\r\n;;;;;;\r\na.jpg;"traffic light";150;50,00;190;90;\r\n',
    "tabs": ROBOFLOW.replace(",", "\t"),
}


def objects(labels):
    return [labels.class_names[number] for number in labels.classes], labels.boxes.round(9).tolist()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", TABLES)
def test_csv_labels(tmp_path, name, encoding):
    (write(tmp_path, {"a.jpg": (200, 100)}) / "boxes.csv").write_bytes(TABLES[name].encode(encoding))
    assert objects(load_labels(tmp_path)) == (NAMES, BOXES)


@pytest.mark.parametrize(
    "files",
    [
        {
            "d.csv": "xmin,ymin,xmax,ymax,label,score,image_path\n20,10,120,60,cat,90%,a.jpg\n"
            "150,50,190,90,traffic light,.9,a.jpg"
        },
        {"d.csv": "ImageID,LabelName,Score,XMin,XMax,YMin,YMax\na,0,.9,.1,.6,.1,.6\na,1,.9,.75,.95,.5,.9"},
        {"a.txt": "cat -1 -1 0 20 10 120 60 0 0 0 0 0 0 0 .9\ntraffic_light -1 -1 0 150 50 190 90 0 0 0 0 0 0 0 .9"},
        {"comp4_det_val_cat.txt": "a .9 20 10 120 60", "comp4_det_val_traffic_light.txt": "a .9 150 50 190 90"},
        {"cat.txt": "a .9 20 10 120 60", "traffic light.txt": "a .9 150 50 190 90"},
        {
            "Task1_cat.txt": "a .9 20 10 120 10 120 60 20 60",
            "Task1_traffic-light.txt": "a .9 150 50 190 50 190 90 150 90",
        },
    ],
    ids=lambda files: next(iter(files)),
)
def test_detections(tmp_path, files):
    labels = load_labels(write(tmp_path / "set", LABELS["YOLO"]))
    results = load_detections(write(tmp_path / "run", files), labels)
    assert (results.boxes.tolist(), results.classes.tolist(), set(results.scores)) == (BOXES, [0, 1], {0.9})


def test_a_comma_that_may_group_thousands_is_not_guessed(tmp_path):
    table = 'filename,class,xmin,ymin,xmax,ymax\na.jpg,cat,20,10,"1,200",{}'
    assert load_labels(write(tmp_path, {"t.csv": table.format("60.5")})).boxes.tolist() == [[20, 10, 1200, 60.5]]
    with pytest.raises(InputError, match="line 2: '1,200' may have a decimal comma"):
        load_labels(write(tmp_path, {"t.csv": table.format("1400")}))


@pytest.mark.parametrize(
    ("labels", "found"),
    [
        ("100,10,80,40,0,0,0,0\n200,150,30,20,1,4,0,1\n", "110,15,20,20,0.9,4,-1,-1\n200,150,30,20,0.8,4,-1,-1"),
        (
            "DontCare -1 -1 -10 100 10 180 50 -1 -1 -1 -1000 -1000 -1000 -10\nCar 0 0 0 200 150 230 170 1 1 1 1 1 1 0",
            "Car 0 0 0 110 15 130 35 1 1 1 1 1 1 0 0.9\nCar 0 0 0 200 150 230 170 1 1 1 1 1 1 0 0.8",
        ),
    ],
    ids=["VisDrone", "KITTI"],
)
@pytest.mark.parametrize("protocol", ["coco", "voc"])
def test_a_detection_in_an_ignored_region_is_no_false_alarm(tmp_path, labels, found, protocol):
    truth = load_labels(write(tmp_path / "set", {"a.txt": labels}))
    results = load_detections(write(tmp_path / "run", {"a.txt": found}), truth)
    assert len(results) == 2 and list(evaluate(truth, results, protocol).per_class.values()) == [1]


@pytest.mark.parametrize(("checked", "mean_ap"), [({"neg_category_ids": [1]}, 0.5), ({"neg_category_ids": []}, 1)])
def test_lvis_counts_a_false_alarm_only_where_the_class_is_known_to_be_absent(tmp_path, checked, mean_ap):
    box = {"category_id": 1, "bbox": [1, 1, 9, 9]}
    images = [{"id": 1, "neg_category_ids": [], "not_exhaustive_category_ids": [1]}, {"id": 2, **checked}]
    content = {"images": images, "categories": [{"id": 1}], "annotations": [box | {"image_id": 1}]}
    found = [box | {"image_id": 1, "score": 0.5}, box | {"image_id": 2, "score": 0.8}]
    found.append(box | {"image_id": 1, "bbox": [50, 50, 9, 9], "score": 0.9})
    labels = load_labels(write(tmp_path / "set", {"l.json": content}))
    assert evaluate(labels, load_detections(write(tmp_path / "run", {"d.json": found}), labels)).mean_ap == mean_ap


def test_a_via_project_with_check_boxes_and_polygons(tmp_path):
    regions = {
        "0": {"shape_attributes": {"name": "polygon", "all_points_x": [20, 120, 50], "all_points_y": [10, 20, 60]}},
        "1": {"shape_attributes": {"name": "circle", "cx": 170, "cy": 70, "r": 20}},
    }
    for region, name in zip(regions.values(), NAMES, strict=True):
        region["region_attributes"] = {"quality": "good", "Type": {"other": False, name: True}}
    project = {"_via_settings": {}, "_via_img_metadata": {"a.jpg9": {"filename": "a.jpg", "regions": regions}}}
    assert objects(load_labels(write(tmp_path, {"p.json": project}))) == (NAMES, BOXES)


@pytest.mark.parametrize("encoding", ["utf-16", "gbk", "shift_jis"])
def test_xml_in_its_declared_encoding(tmp_path, encoding):
    text = f'<?xml version="1.0" encoding="{encoding}"?>' + voc([("猫", BOXES[0])])
    (tmp_path / "a.xml").write_bytes(text.encode(encoding))
    assert objects(load_labels(tmp_path)) == (["猫"], BOXES[:1])


def test_json_in_utf_16(tmp_path):
    (tmp_path / "l.json").write_bytes(json.dumps(LABELS["COCO"]["annotations/instances_val.json"]).encode("utf-16"))
    assert objects(load_labels(tmp_path)) == (NAMES, BOXES)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("gt.txt", "1,1,912,484,97,109,0,7,1\n2,1,912,484,97,109,0,7,1"),  # MOT
        ("gt_1.txt", "377,117,463,117,465,130,378,130,Genaxis Theatre"),  # ICDAR
        ("wider.txt", "0--Parade/a.jpg\n1\n449 330 122 149 0 0 0 0 0 0"),
        ("a.json", {"size": {"width": 9}, "objects": [{"classTitle": "cat", "points": {}}]}),  # Supervisely
        ("a.json", [{"image_id": 1, "caption": "a cat"}]),
        ("a.xml", "<dataset><images><image file='a.jpg'><box top='1'/></image></images></dataset>"),  # dlib
        ("a.csv", "filename,label\na.jpg,cat"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_foreign_files_are_refused_with_the_list(tmp_path, name, content):
    write(tmp_path, {name: content})
    for path in tmp_path, tmp_path / name:
        with pytest.raises(InputError, match=r"in a format that detviz reads: COCO, VOC, .* and text rows"):
            load_labels(path)


def test_rows_with_the_class_last_are_not_misread(tmp_path):
    rows = "\n".join(f"{10 * n} 20 {10 * n + 50} 90 {n % 2}" for n in range(1, 7))
    with pytest.raises(InputError, match="class seems to come last"):
        load_labels(write(tmp_path, {"a.txt": rows}))


def test_a_remark_below_a_table_is_no_photo_and_a_cell_error_is_no_comment(tmp_path):
    table = "filename,xmin,ymin,xmax,ymax,class\na.jpg,1,2,3,4,cat\nb.jpg,,,,,\nExported on Monday\n"
    write(tmp_path, {"t.csv": table, "rows/a.txt": "6,8,27,11,1,4,0,0\n# checked\n#DIV/0!,8,27,11,1,4,0,0"})
    assert [image.name for image in load_labels(tmp_path / "t.csv").images] == ["a.jpg", "b.jpg"]
    with pytest.raises(InputError, match="line 3"):
        load_labels(tmp_path / "rows")


def test_sizes_under_a_header_of_corners_are_asked_about(tmp_path):
    def table(scored, sizes):
        rows = (
            f"{n}.jpg,{40 + n},50,{30 + (40 + n) * (not sizes)},{20 + 50 * (not sizes)},cat{',0.9' * scored}"
            for n in range(6)
        )
        return "\n".join(["filename,xmin,ymin,xmax,ymax,class" + ",score" * scored, *rows])

    write(tmp_path, {"true.csv": table(False, False), "found.csv": table(True, True), "wrong.csv": table(False, True)})
    labels = load_labels(tmp_path / "true.csv")
    with pytest.raises(InputError, match="box-format xywh"):
        load_detections(tmp_path / "found.csv", labels)
    np.testing.assert_allclose(load_detections(tmp_path / "found.csv", labels, "xywh").boxes, labels.boxes)
    with pytest.raises(InputError, match="6 of 6 boxes have reversed corners"):
        load_labels(tmp_path / "wrong.csv")


def test_a_model_that_was_trained_without_the_first_class_is_numbered_by_the_overlaps(tmp_path):
    rows = [(number, f"{0.1 + 0.2 * place:.1f} .5 .1 .1") for place, number in enumerate([1, 2, 1, 2])]
    files = {"set/classes.txt": "unused\ncat\ndog", "set/a.txt": "\n".join(f"{n} {box}" for n, box in rows)}
    write(tmp_path, files | {"found/a.txt": "\n".join(f"{n - 1} {box} .9" for n, box in rows)})
    assert load_detections(tmp_path / "found", load_labels(tmp_path / "set")).classes.tolist() == [1, 2, 1, 2]
