"""Picture files, as people have them, to square RGB arrays."""

import math
import statistics
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image, ImageFile, ImageOps

from explorer.data import bit_depth
from explorer.errors import UserError
from explorer.steps import Progress, Steps

MAX_SIDE = 224
MAX_STORED_GB = 16
MAX_PIXELS = 2 * (Image.MAX_IMAGE_PIXELS or 0)  # past which Pillow refuses; it warns from half of that
_BROKEN = (OSError, ValueError, SyntaxError, Image.DecompressionBombError)
File = Path | IO[bytes]


@dataclass(frozen=True)
class Decoded:
    images: np.ndarray  # of the files that can be read
    faults: dict[int, str]  # why each of the others cannot, by its place among the files
    scales: list[bit_depth.Scale]


def _open(file: File) -> ImageFile.ImageFile:
    with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
        return Image.open(file)


def _upright(file: File) -> Image.Image | np.ndarray:
    """Return the picture or, where it has more than 8 bits a channel, its values."""
    with _open(file) as opened:
        deep_colour = bit_depth.is_deep_colour(opened)
        image = ImageOps.exif_transpose(opened)
    if deep_colour:
        with _open(file) as again:
            low = ImageOps.exif_transpose(bit_depth.low_bytes(again))
        return 256 * np.asarray(image, np.uint16) + np.asarray(low)
    return np.asarray(image) if image.mode.startswith(("I", "F")) else image


def _square(image: Image.Image, side: int) -> np.ndarray:
    """Return an image's pixels, on white, cropped to its central square."""
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(ImageOps.fit(image.convert("RGB"), (side, side)))


def usual_side(files: Sequence[Path]) -> int:
    """Return the median shorter side, up to MAX_SIDE."""
    sides = []
    for file in files[:: 1 + len(files) // 2000]:
        with suppress(*_BROKEN), _open(file) as image:
            sides.append(min(image.size))
    return min(statistics.median_high(sides or [1]), MAX_SIDE)


def _room_for(count: int, side: int) -> np.ndarray:
    if (gigabytes := count * side * side * 3 / 1e9) > MAX_STORED_GB:
        raise UserError(
            f"{count:,} images of {side} px would take {math.ceil(10 * gigabytes) / 10} GB; the limit is "
            f"{MAX_STORED_GB} GB. Use fewer or smaller images."
        )
    return np.empty((count, side, side, 3), np.uint8)


def from_arrays(splits: Sequence[np.ndarray]) -> tuple[np.ndarray, list[bit_depth.Scale]]:
    """Store arrays of pictures as files of them would be stored. Also returns how their values were scaled."""
    side = min(*splits[0].shape[1:3], MAX_SIDE)
    images = _room_for(sum(map(len, splits)), side)
    is_plain = all(split.dtype == np.uint8 for split in splits) and max(split.max() for split in splits) > 1
    kind = "floating-point" if any(split.dtype.kind == "f" for split in splits) else "integer"
    extents = [] if is_plain else [bit_depth.Scale(kind, float(split.min()), float(split.max())) for split in splits]
    scales = list(bit_depth.scales(extents).values())
    for row, values in enumerate(chain(*splits)):
        images[row] = _square(scales[0].to_8_bits(values) if scales else Image.fromarray(values), side)
    return images, scales


def decode(files: Sequence[File], side: int) -> Steps[Decoded]:
    images = _room_for(len(files), side)
    faults: dict[int, str] = {}
    deep: list[tuple[int, File, bit_depth.Scale]] = []  # read again once the range of all of them is known
    for index, file in enumerate(files):
        try:
            if isinstance(picture := _upright(file), np.ndarray):
                deep.append((index - len(faults), file, bit_depth.extent(picture)))
            else:
                images[index - len(faults)] = _square(picture, side)
        except Image.DecompressionBombError:
            faults[index] = f"larger than the limit of {MAX_PIXELS:,} pixels"
        except _BROKEN:
            faults[index] = "broken or empty"
        if index % 200 == 0:
            yield Progress("download", index / len(files))
    scales = bit_depth.scales([extent for *_, extent in deep])
    for row, file, extent in deep:
        images[row] = _square(scales[extent.kind].to_8_bits(np.asarray(_upright(file))), side)
    return Decoded(images[: len(files) - len(faults)], faults, list(scales.values()))
