"""Picture files, as people have them, to square RGB arrays."""

import statistics
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image, ImageOps

from explorer.errors import UserError
from explorer.tasks import Progress, Task

MAX_SIDE = 224
MAX_STORED_GB = 16
_BROKEN = (OSError, ValueError, SyntaxError, Image.DecompressionBombError)


def pixels(file: Path | IO[bytes], side: int) -> np.ndarray:
    """The upright picture on white, cropped to its central square."""
    with Image.open(file) as opened:
        image = ImageOps.exif_transpose(opened)
    if image.mode.startswith("I"):  # Pillow would clip 16-bit values rather than scale them
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(ImageOps.fit(image.convert("RGB"), (side, side)))


def usual_side(files: Sequence[Path]) -> int:
    """The median shorter side, up to MAX_SIDE."""
    sides = []
    for file in files[:: 1 + len(files) // 2000]:
        with suppress(*_BROKEN), Image.open(file) as image:
            sides.append(min(image.size))
    return min(statistics.median_high(sides or [1]), MAX_SIDE)


def decode(files: Sequence[Path | IO[bytes]], side: int) -> Task[tuple[np.ndarray, np.ndarray]]:
    """The pictures that can be read, and a mask of which those are."""
    if (gigabytes := len(files) * side * side * 3 / 1e9) > MAX_STORED_GB:
        raise UserError(
            f"{len(files):,} images of {side} px would take {gigabytes:.0f} GB; the limit is {MAX_STORED_GB} GB. "
            "Use fewer or smaller images."
        )
    images = np.empty((len(files), side, side, 3), np.uint8)
    readable = np.zeros(len(files), bool)
    kept = 0
    for index, file in enumerate(files):
        with suppress(*_BROKEN):
            images[kept] = pixels(file, side)
            readable[index] = True
            kept += 1
        if index % 200 == 0:
            yield Progress("download", index / len(files))
    return images[:kept], readable
