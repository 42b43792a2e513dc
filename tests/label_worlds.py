"""One small dataset in each writable format, with a plain reader and writer that stand for another program.

A photo is a row of slots, each with at most one object, so that an object is known by where it lies.
"""

import json
from xml.etree import ElementTree

import yaml
from PIL import Image

WIDTH, HEIGHT, SLOTS = 400, 100, 4
SPLITS = {"train": ["a", "b"], "val": ["c"]}
STEMS = [stem for stems in SPLITS.values() for stem in stems]
NAMES = ["cat", "dog", "owl"]


def slot_of(box):
    return int(box[0] // 100)


def split_of(stem):
    return next(name for name, stems in SPLITS.items() if stem in stems)


class World:
    """An object is (name, box, tag). The tag stands for all that detviz does not show: an id, a mask, attributes."""

    def __init__(self, root):
        self.root = root
        self.start()
        for number, stem in enumerate(STEMS):
            self.photo(stem).parent.mkdir(parents=True, exist_ok=True)
            self.file(stem).parent.mkdir(parents=True, exist_ok=True)
            Image.new("RGB", (WIDTH, HEIGHT), (number * 80, 0, 0)).save(self.photo(stem))
            boxes = [(slot * 100 + 20, 20, slot * 100 + 80, 80) for slot in range(SLOTS - 1)]
            self.write(stem, [(NAMES[slot], box, 100 + 10 * number + slot) for slot, box in enumerate(boxes)])

    def start(self):
        self.root.mkdir()

    def photo(self, stem):
        return self.root / split_of(stem) / f"{stem}.png"

    def routes(self):
        """The ways to open it all."""
        return [[self.root], [self.photo(stem) for stem in STEMS], sorted({self.file(stem) for stem in STEMS})]


class Coco(World):
    def file(self, stem):
        return self.root / split_of(stem) / "_annotations.coco.json"

    def _content(self, stem):
        if self.file(stem).exists():
            return json.loads(self.file(stem).read_text())
        images = [{"id": STEMS.index(each), "file_name": f"{each}.png"} for each in SPLITS[split_of(stem)]]
        categories = [{"id": 7 * n + 1, "name": name} for n, name in enumerate(NAMES)]
        return {"info": {"year": 2020}, "images": images, "categories": categories, "annotations": []}

    def read(self, stem):
        content, objects = self._content(stem), []
        names, ids = (
            {each["id"]: each["name"] for each in content["categories"]},
            [a["id"] for a in content["annotations"]],
        )
        assert content["info"] == {"year": 2020} and len(set(ids)) == len(ids)
        assert [each["file_name"][0] for each in content["images"]] == SPLITS[split_of(stem)]
        for each in content["annotations"]:
            if each["image_id"] == STEMS.index(stem):
                (x, y, width, height), tag = each["bbox"], each.get("attributes", {}).get("tag")
                assert tag is None or each["segmentation"] == [[tag] * 6]
                objects.append((names[each["category_id"]], (x, y, x + width, y + height), tag))
        return objects

    def write(self, stem, objects):
        content = self._content(stem)
        ids = {each["name"]: each["id"] for each in content["categories"]}
        kept = [each for each in content["annotations"] if each["image_id"] != STEMS.index(stem)]
        for name, (x1, y1, x2, y2), tag in objects:
            each = {"id": max((a["id"] for a in kept), default=0) + 1, "image_id": STEMS.index(stem)}
            each |= {"category_id": ids[name], "bbox": [x1, y1, x2 - x1, y2 - y1]}
            kept.append(each | ({"attributes": {"tag": tag}, "segmentation": [[tag] * 6]} if tag else {}))
        self.file(stem).write_text(json.dumps(content | {"annotations": kept}, indent=1))


class Yolo(World):
    """Pose rows, whose one key point carries the tag."""

    def start(self):
        super().start()
        text = f"train: images/train\nval: images/val  # held out\nkpt_shape: [1, 2]\nnames: {NAMES}\n"
        (self.root / "data.yaml").write_text(text)

    def photo(self, stem):
        return self.root / "images" / split_of(stem) / f"{stem}.png"

    def file(self, stem):
        return self.root / "labels" / split_of(stem) / f"{stem}.txt"

    def routes(self):
        return [*super().routes()[:2], [self.root / "data.yaml"], [self.root / "images"], [self.root / "labels"]]

    def _names(self):
        text = (self.root / "data.yaml").read_text()
        assert "val: images/val  # held out\n" in text
        return yaml.safe_load(text)["names"]

    def read(self, stem):
        objects = []
        for row in self.file(stem).read_text().splitlines():
            number, x, y, width, height, tag, _ = map(float, row.split())
            box = (
                (x - width / 2) * WIDTH,
                (y - height / 2) * HEIGHT,
                (x + width / 2) * WIDTH,
                (y + height / 2) * HEIGHT,
            )
            objects.append((self._names()[int(number)], tuple(map(round, box)), round(tag * 10_000) or None))
        return objects

    def write(self, stem, objects):
        rows = [
            f"{self._names().index(name)} {(x1 + x2) / 2 / WIDTH} {(y1 + y2) / 2 / HEIGHT} {(x2 - x1) / WIDTH} "
            f"{(y2 - y1) / HEIGHT} {(tag or 0) / 10_000} 0.5\n"
            for name, (x1, y1, x2, y2), tag in objects
        ]
        self.file(stem).write_text("".join(rows))


class Voc(World):
    _SIDES = ("xmin", "ymin", "xmax", "ymax")

    def start(self):
        (lists := self.root / "ImageSets" / "Main").mkdir(parents=True)
        for name, stems in SPLITS.items():
            (lists / f"{name}.txt").write_text("\n".join(stems))

    def photo(self, stem):
        return self.root / "JPEGImages" / f"{stem}.png"

    def file(self, stem):
        return self.root / "Annotations" / f"{stem}.xml"

    def routes(self):
        return [*super().routes(), [self.root / "JPEGImages"], [self.root / "Annotations"]]

    def read(self, stem):
        root = ElementTree.parse(self.file(stem)).getroot()
        assert root.findtext("owner/name") == "Zoë"
        return [
            (
                each.findtext("name"),
                tuple(int(each.findtext(f"bndbox/{side}")) for side in self._SIDES),
                int(each.findtext("tag", 0)) or None,
            )
            for each in root.findall("object")
        ]

    def write(self, stem, objects):
        text = f"<annotation>\n <filename>{stem}.png</filename>\n <owner><name>Zoë</name></owner>\n"
        for name, box, tag in objects:
            sides = "".join(f"<{side}>{value}</{side}>" for side, value in zip(self._SIDES, box, strict=True))
            text += f" <object><name>{name}</name><tag>{tag or 0}</tag><bndbox>{sides}</bndbox></object>\n"
        self.file(stem).write_text(text + "</annotation>\n", "utf-16")


class LabelMe(World):
    _POINT = {"label": "nose", "points": [[5, 5]], "shape_type": "point"}  # noqa: RUF012

    def file(self, stem):
        return self.photo(stem).with_suffix(".json")

    def read(self, stem):
        content = json.loads(self.file(stem).read_text())
        assert content["version"] == "5.4.1" and content["shapes"].pop(0) == self._POINT
        return [
            (each["label"], (*each["points"][0], *each["points"][1]), each.get("tag")) for each in content["shapes"]
        ]

    def write(self, stem, objects):
        shapes = [
            {"label": name, "points": [box[:2], box[2:]], "shape_type": "rectangle", "tag": tag}
            for name, box, tag in objects
        ]
        content = {"version": "5.4.1", "shapes": [self._POINT, *shapes], "imagePath": f"{stem}.png"}
        self.file(stem).write_text(json.dumps(content, indent=2))
