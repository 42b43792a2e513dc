"""Photos: finding them, and reading them upright as 8-bit RGB however they were saved."""

import io
import struct
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from detviz.datasets.files import PathLike, absolute, check_file, tolerating, walk
from detviz.datasets.jpeg_end import with_end_marker
from detviz.errors import InputError

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".tif", ".tiff", ".bmp", ".gif", ".ppm", ".pgm"}
    | {".avif", ".heic", ".heif"}
)
MAX_PIXELS = 250_000_000
MAX_IMAGE_BYTES = 1 << 30

_BAND_PIXELS = 1 << 20

# Named, so that no file reaches a plug-in that starts another program (EPS does).
_COMMON_FORMATS = ("JPEG", "PNG")
_OTHER_FORMATS = ("BMP", "GIF", "PPM", "WEBP", "TIFF", "AVIF", "HEIF")
_DECODER_ERRORS = (OSError, ValueError, SyntaxError, EOFError, RuntimeError, TypeError, OverflowError, struct.error)

_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class ImageHeader(NamedTuple):
    width: int  # upright
    height: int
    orientation: int  # EXIF's, 1 to 8; from 5 up the stored sides are swapped


def read_image(path: PathLike) -> np.ndarray:
    """The upright photo, H×W×3 uint8 RGB."""
    return _read(path)


def read_thumbnail(path: PathLike, side: int = 160) -> np.ndarray:
    """As `read_image`, shrunk to fit a square. A JPEG is decoded at a fraction of its size."""
    return _read(path, side)


def read_header(path: PathLike) -> ImageHeader:
    with _opened(path) as image:
        orientation = _orientation(image)
        width, height = _stored_size(image)[:: -1 if orientation >= 5 else 1]
        return ImageHeader(width, height, orientation)


def image_size(path: PathLike) -> tuple[int, int]:
    """Upright (width, height), without decoding the pixels."""
    header = read_header(path)
    return header.width, header.height


def is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def find_images(paths: PathLike | Iterable[PathLike], problems: list[InputError] | None = None) -> list[Path]:
    """The named files, and the photos anywhere under the named folders: absolute, in order, each once.

    A path that cannot be read raises, unless `problems` is there to collect the error.
    """
    found: list[Path] = []
    for path in map(absolute, paths if isinstance(paths, Iterable) and not isinstance(paths, str) else [paths]):
        with tolerating(problems):
            if path.is_dir():
                found += [file for _, files in walk(path, problems) for file in files if is_image(file)]
            else:
                check_file(path, MAX_IMAGE_BYTES)
                found.append(path)
    return list(dict.fromkeys(found))


def _read(path: PathLike, fit_side: int | None = None) -> np.ndarray:
    with _opened(path) as image:
        try:
            return _upright_pixels(image, fit_side)
        except OSError:
            if image.format != "JPEG" or (whole := with_end_marker(Path(path).read_bytes())) is None:
                raise
        return _upright_pixels(_identify(io.BytesIO(whole)), fit_side)


@contextmanager
def _opened(path: PathLike) -> Iterator[Image.Image]:
    check_file(Path(path), MAX_IMAGE_BYTES)
    try:
        # Given a name, Pillow maps an uncompressed TIFF into memory, and scrambles it if its sides are swapped.
        with Path(path).open("rb") as file, _identify(file) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except Image.DecompressionBombError as error:
        raise InputError(f"{path}: the photo is over the limit of {MAX_PIXELS // 10**6} megapixels.") from error
    except UnidentifiedImageError as error:
        cause = "it is empty, damaged, or not JPEG, PNG, WebP, TIFF, BMP, GIF, PPM, AVIF or HEIC"
        raise InputError(f"{path}: cannot be read as a photo: {cause}.") from error
    except _DECODER_ERRORS as error:
        cause = getattr(error, "strerror", None) or str(error).strip()
        raise InputError(f"{path}: cannot be read as a photo: {cause}.") from error


def allow_large_photos() -> None:
    """Pillow's own limit is below what a 200-megapixel phone takes, and can only be raised for the whole process."""
    if Image.MAX_IMAGE_PIXELS is not None:
        Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)


def _identify(file: BinaryIO) -> Image.Image:
    try:
        return _open(file)
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        allow_large_photos()  # in someone else's program, only now that it has asked for such a photo
        return _open(file)


def _open(file: BinaryIO) -> Image.Image:
    try:
        return Image.open(file, formats=_COMMON_FORMATS)
    except UnidentifiedImageError:
        import pillow_heif  # slow to import, and most photos never need it

        pillow_heif.register_heif_opener()
        return Image.open(file, formats=_OTHER_FORMATS)


def _stored_size(image: Image.Image) -> tuple[int, int]:
    """A TIFF's `size` is turned already, but only where its own tag gives the orientation, and not its XMP."""
    if image.format != "TIFF":
        return image.size
    tags = image.getexif()
    return tags[ExifTags.Base.ImageWidth], tags[ExifTags.Base.ImageLength]


def _orientation(image: Image.Image) -> int:
    try:
        # The base method, because PNG's own decodes the whole picture to look for EXIF behind it.
        orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation)
    except _DECODER_ERRORS:  # damaged metadata leaves the pixels usable
        return 1
    return int(orientation) if orientation in _TURNS else 1


def _upright_pixels(image: Image.Image, fit_side: int | None = None) -> np.ndarray:
    orientation = 1 if image.format == "TIFF" else _orientation(image)  # its decoder turns the picture itself
    if fit_side:
        image.draft(None, (fit_side, fit_side))
    image.load()
    if image.mode.startswith(("I", "F")):
        image = _as_bytes(image)
    if image.mode != "RGB" or image.has_transparency_data:
        image = _in_bands(image)
    if fit_side and (longer := max(image.size)) > fit_side:  # Pillow's `thumbnail` rounds a thin side down to nothing
        width, height = (max(1, round(side * fit_side / longer)) for side in image.size)
        image = image.resize((width, height), Image.Resampling.BILINEAR, reducing_gap=2)
    image = image.transpose(_TURNS[orientation]) if orientation in _TURNS else image
    pixels = np.empty((image.height, image.width, 3), np.uint8)
    for band in _bands(image):
        pixels[band[1] : band[3]] = np.asarray(image.crop(band))
    return pixels


def _bands(image: Image.Image) -> Iterator[tuple[int, int, int, int]]:
    """Pillow stops all other threads while it converts, so a large photo goes a band at a time."""
    rows = max(1, _BAND_PIXELS // image.width)
    return ((0, top, image.width, min(top + rows, image.height)) for top in range(0, image.height, rows))


def _in_bands(image: Image.Image) -> Image.Image:
    converted, convert = Image.new("RGB", image.size, None), _from_inks(image) or _as_rgb
    for band in _bands(image):
        converted.paste(convert(image.crop(band)), band)
    return converted


def _as_bytes(image: Image.Image) -> Image.Image:
    """Pillow would clip 16-bit and float pixels to white."""
    values = np.nan_to_num(np.asarray(image, np.float32), posinf=0).clip(0)
    peak = float(values.max())
    full_scales = (65535,) if image.mode.startswith("I;16") else (1, 255, 65535)
    values *= 255 / next((scale for scale in full_scales if peak <= scale), peak)
    return Image.fromarray(np.rint(values).astype(np.uint8))


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _from_inks(image: Image.Image) -> Callable[[Image.Image], Image.Image] | None:
    """Inks give the right colours only through the profile that they were separated with."""
    if image.mode != "CMYK" or not (profile := image.info.get("icc_profile")):
        return None
    from PIL import ImageCms

    try:
        inks = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        return ImageCms.buildTransform(inks, ImageCms.createProfile("sRGB"), "CMYK", "RGB").apply
    except (ImageCms.PyCMSError, OSError):  # converters often leave an RGB profile behind
        return None
