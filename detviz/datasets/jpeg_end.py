"""Telling a JPEG that lacks only its end marker, as some cameras write it, from one that was cut short."""

import io
import re

from PIL import Image

_END = b"\xff\xd9"
_SEGMENT = re.compile(rb"\xff([\xc0-\xcf\xda-\xfe])(..)", re.DOTALL)
_START_OF_SCAN = b"\xda"
_COEFFICIENTS = 64
_PADDING = bytes(16)


def with_end_marker(content: bytes) -> bytes | None:
    """The file with its end marker, if nothing else is missing.

    The decoder makes up whatever a file lacks before that marker. So it is given two different endings, and the
    picture is whole only if neither shows in it.
    """
    content = (content.rstrip(b"\0") if content.endswith(_PADDING) else content).removesuffix(b"\xff")
    pictures = []
    for filler in (bytes(64), bytes(range(254, 0, -4))):
        # With restart markers, or the decoder would skip the filler where the file was cut at one.
        ending = b"".join(filler + bytes([0xFF, 0xD0 + number]) for number in range(8)) + filler
        with Image.open(io.BytesIO(content + ending + _END), formats=["JPEG"]) as image:
            pictures.append(image.tobytes())
            channels = len(image.getbands())
    is_whole = pictures[0] == pictures[1] and _finished_coefficients(content) == channels * _COEFFICIENTS
    return content + _END if is_whole else None


def _finished_coefficients(content: bytes) -> int:
    """How many the scans give down to their last bit. A progressive file may be cut between two scans."""
    finished, position = set[tuple[int, int]](), 0
    while segment := _SEGMENT.search(content, position):
        position = segment.start(2) + int.from_bytes(segment[2])
        header = content[segment.end() : position]
        if segment[1] == _START_OF_SCAN and len(header) >= 6 and position < len(content):
            channels, (first, last, bits) = header[1:-3:2], header[-3:]
            if not bits & 0x0F:
                finished |= {(channel, number) for channel in channels for number in range(first, last + 1)}
    return len(finished)
