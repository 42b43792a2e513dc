import io
import struct
import zlib
from contextlib import suppress
from itertools import product
from pathlib import Path

import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageOps

from detviz.datasets.images import find_images, image_size, read_header, read_image, read_thumbnail
from detviz.errors import InputError

pillow_heif.register_heif_opener()

_Y, _X = np.mgrid[:48, :64]
PIXELS = np.dstack([_X * 4, _Y * 5, 255 - _X * 2 - _Y]).astype(np.uint8)
GREY = np.dstack([PIXELS[..., 0]] * 3)
PHOTOS = Path(__file__).parents[1] / "fixtures" / "photos"
SUFFIXES = ["jpg", "png", "webp", "tif", "avif", "heic"]


def error_of(path, expected):
    pixels = read_image(path)
    assert (pixels.shape, pixels.dtype) == (expected.shape, np.uint8)
    assert image_size(path) == expected.shape[1::-1]
    return np.abs(pixels.astype(int) - expected).mean()


@pytest.mark.parametrize("suffix", [*SUFFIXES, "bmp", "JPG"])
def test_every_format_gives_the_photo(tmp_path, suffix):
    Image.fromarray(PIXELS).save(path := tmp_path / f"고양이 #1 [é].{suffix}")
    assert error_of(path, PIXELS) < 3


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("orientation", range(2, 9))
def test_exif_rotation_is_applied_once(tmp_path, suffix, orientation):
    stored = Image.fromarray(PIXELS)
    stored.getexif()[0x0112] = orientation
    upright = np.array(ImageOps.exif_transpose(stored))
    Image.fromarray(PIXELS).save(path := tmp_path / f"a.{suffix}", exif=stored.getexif().tobytes())
    assert error_of(path, upright) < 3
    assert read_thumbnail(path, 16).shape == (upright.shape[0] // 4, upright.shape[1] // 4, 3)


@pytest.mark.parametrize(
    ("mode", "compression"),
    [
        *product(["L", "P", "I;16", "RGB", "RGBA", "CMYK"], ["raw", "tiff_lzw", "tiff_adobe_deflate", "packbits"]),
        *product(["L", "RGB", "YCbCr"], ["jpeg"]),
        ("YCbCr", "tiff_lzw"),
    ],
)
def test_a_tiff_is_upright_in_every_orientation(tmp_path, mode, compression):
    stored = Image.fromarray(_X.astype(np.uint16) * 700 + _Y.astype(np.uint16) * 300)
    stored = stored if mode == "I;16" else Image.fromarray(PIXELS).convert(mode)
    stored.save(path := tmp_path / "a.tif", compression=compression)
    plain = Image.fromarray(read_image(path))
    for orientation in range(1, 9):
        plain.getexif()[0x0112] = orientation
        upright = np.array(ImageOps.exif_transpose(plain))
        for tags in ({0x0112: orientation}, {700: b'<x tiff:Orientation="%d"/>' % orientation}):
            stored.save(path, compression=compression, tiffinfo=tags)
            assert error_of(path, upright) == 0
            assert read_header(path).orientation == orientation


def test_a_turned_grey_tiff_is_not_scrambled():
    stored = np.frombuffer((PHOTOS / "ramp-o6.tif").read_bytes()[-64 * 128 :], np.uint8).reshape(64, 128)
    assert image_size(PHOTOS / "ramp-o6.tif") == (64, 128)
    np.testing.assert_array_equal(read_image(PHOTOS / "ramp-o6.tif")[..., 0], np.rot90(stored, -1))


def test_a_jpeg_without_its_end_marker_opens():
    whole = Image.open(io.BytesIO((PHOTOS / "no-eoi.jpg").read_bytes() + b"\xff\xd9"))
    assert error_of(PHOTOS / "no-eoi.jpg", np.array(whole.convert("RGB"))) == 0
    assert max(read_thumbnail(PHOTOS / "no-eoi.jpg", 16).shape) == 16


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_blocks": 1}, {"optimize": True}])
def test_a_jpeg_cut_anywhere_is_refused_unless_every_pixel_is_there(tmp_path, options):
    noise = np.random.default_rng(0).integers(0, 256, (24, 32, 3), np.uint8)
    Image.fromarray(noise).save(path := tmp_path / "a.jpg", **options)
    whole, expected, opened = path.read_bytes(), read_image(path), []
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        with suppress(InputError):
            assert error_of(path, expected) == 0
            opened.append(len(whole) - length)
    assert {1, 2} <= set(opened) <= {1, 2, 3, 4}


@pytest.mark.parametrize(
    ("mode", "suffix", "tolerance"), [("RGBA", "png", 0), ("P", "png", 5), ("CMYK", "tif", 0), ("CMYK", "jpg", 3)]
)
def test_colour_modes(tmp_path, mode, suffix, tolerance):
    Image.fromarray(PIXELS).convert(mode, palette=Image.Palette.ADAPTIVE).save(path := tmp_path / f"a.{suffix}")
    assert error_of(path, PIXELS) <= tolerance


@pytest.mark.parametrize(
    ("scale", "dtype", "suffix"),
    [(1, "u1", "png"), (257, "<u2", "png"), (257, ">u2", "tif"), (257, "i4", "tif"), (1 / 255, "f4", "tif")],
)
def test_deep_grey_is_scaled_not_clipped(tmp_path, scale, dtype, suffix):
    Image.fromarray((GREY[..., 0].astype(float) * scale).astype(dtype)).save(path := tmp_path / f"a.{suffix}")
    assert error_of(path, GREY) == 0


def test_transparent_parts_are_white(tmp_path):
    Image.new("LA", (1, 1), (0, 0)).save(tmp_path / "a.png")
    assert read_image(tmp_path / "a.png").tolist() == [[[255, 255, 255]]]


def test_a_very_thin_photo_has_a_thumbnail(tmp_path):
    Image.new("RGB", (5000, 1)).save(tmp_path / "a.jpg")
    assert read_thumbnail(tmp_path / "a.jpg", 100).shape == (1, 100, 3)


@pytest.mark.parametrize("suffix", [*SUFFIXES, "bmp"])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_damaged_files_give_a_photo_or_a_message(tmp_path, suffix):
    Image.fromarray(PIXELS).save(path := tmp_path / f"a.{suffix}")
    whole, rng = path.read_bytes(), np.random.default_rng(0)
    for length in 0, 10, len(whole) * 3 // 4:
        path.write_bytes(whole[:length])
        with pytest.raises(InputError, match=f"a.{suffix}"):
            read_image(path)
    for _ in range(15):
        damaged = bytearray(whole)
        damaged[rng.integers(min(len(whole), 400))] = rng.integers(256)
        path.write_bytes(damaged)
        try:
            assert read_thumbnail(path).shape[2] == 3
        except InputError as error:
            assert path.name in str(error)


@pytest.mark.parametrize("side", [17_000, 100_000])
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_too_many_pixels_are_refused_from_the_header(tmp_path, side):
    Image.new("L", (1, 1)).save(path := tmp_path / "a.png")
    png = path.read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + png[24:29]
    path.write_bytes(png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:])
    with pytest.raises(InputError, match="250 megapixels"):
        read_image(path)


def test_finding_passes_over_hidden_files_and_link_loops(tmp_path):
    for name in "b.JPG", "a.png", "._a.png", ".cache/c.jpg", "__MACOSX/d.jpg", "sub/e.heic", "notes.txt":
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "sub/loop").symlink_to(tmp_path)
    assert [path.name for path in find_images([tmp_path, tmp_path / "a.png"])] == ["a.png", "b.JPG", "e.heic"]
    with pytest.raises(InputError, match=r"gone\.jpg: No such file"):
        find_images(tmp_path / "gone.jpg")


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "LA", "P", "CMYK", "I;16"])
def test_a_photo_read_in_bands_is_the_same_as_in_one(tmp_path, monkeypatch, mode):
    image = Image.fromarray(np.dstack([PIXELS, _X * 4]).astype(np.uint8))
    image = Image.fromarray(_X.astype(np.uint16) * 900) if mode == "I;16" else image.convert(mode)
    image.save(path := tmp_path / ("a.tif" if mode == "CMYK" else "a.png"))
    whole = read_image(path)
    monkeypatch.setattr("detviz.datasets.images._BAND_PIXELS", 64 * 5)
    np.testing.assert_array_equal(read_image(path), whole)
    assert np.ptp(whole) > 100
