"""Pictures of more than 8 bits a channel. One range serves a whole dataset, so brightness keeps its meaning."""

import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageFile

USUAL_TOPS = (1, 2**8 - 1, 2**10 - 1, 2**12 - 1, 2**14 - 1, 2**16 - 1)
MIN_COVER = 0.75  # of a usual range, for the values to be taken as meant for it


@dataclass(frozen=True)
class Scale:
    kind: str  # of number; whole and floating-point values are never on one scale
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.kind} values from {self.low:g} to {self.high:g} to 8 bits, alike in every image"

    def to_8_bits(self, values: np.ndarray) -> Image.Image:
        shares = np.nan_to_num((values.astype(float) - self.low) / (self.high - self.low or 1)).clip(0, 1)
        if values.shape[2:] == (4,):
            shares[..., 3] = values[..., 3] / max(1, values[..., 3].max())  # opacity is no brightness
        return Image.fromarray(np.rint(255 * shares).astype(np.uint8))


def extent(values: np.ndarray) -> Scale:
    colours = values[..., :3] if values.ndim == 3 else values
    finite = colours[np.isfinite(colours)]
    return Scale("floating-point" if values.dtype.kind == "f" else "integer", float(finite.min()), float(finite.max()))


def scales(extents: Sequence[Scale]) -> dict[str, Scale]:
    """Return, for each kind: the usual range that the values fill, or else their own."""
    result = {}
    for kind in sorted({extent.kind for extent in extents}):
        low = min(extent.low for extent in extents if extent.kind == kind)
        high = max(extent.high for extent in extents if extent.kind == kind)
        top = next((top for top in USUAL_TOPS if low >= 0 and high <= top <= (high - low) / MIN_COVER), None)
        result[kind] = Scale(kind, 0, top) if top else Scale(kind, low, high)
    return result


def _raw_mode(arguments: object) -> str:
    return str(arguments[0] if isinstance(arguments, tuple) and arguments else arguments)


def is_deep_colour(unread: ImageFile.ImageFile) -> bool:
    """Return whether a file has 16 bits for each colour.

    Pillow keeps only the high byte of 16-bit colour, which leaves a 12-bit picture nearly black.
    """
    return any(re.fullmatch("RGBA?;16[BLN]", _raw_mode(tile.args)) for tile in unread.tile)


def low_bytes(unread: ImageFile.ImageFile) -> ImageFile.ImageFile:
    """Have Pillow read the low byte of 16-bit colour, by telling it the opposite byte order."""
    mode = _raw_mode(unread.tile[0].args)
    opposite = mode[:-1] + {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}[mode[-1]]
    unread.tile = [
        tile._replace(args=(opposite, *tile.args[1:]) if isinstance(tile.args, tuple) else opposite)
        for tile in unread.tile
    ]
    return unread
