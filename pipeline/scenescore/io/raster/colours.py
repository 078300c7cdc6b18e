"""Colour-coded labels, delivered as one band of 0xRRGGBB."""

import numpy as np

from scenescore.config.schema import Source
from scenescore.io.raster.raster import Palette


def label_number(value: float | str) -> float:
    """The number that `read_window` delivers for one of `values`, which may be a colour such as #0000ff."""
    return int(value.removeprefix("#"), 16) if isinstance(value, str) else value


def listed_labels(source: Source) -> tuple[float | str, ...]:
    if isinstance(source.values, dict):
        return tuple(label for labels in source.values.values() for label in labels)
    return source.values if isinstance(source.values, tuple) else ()


def is_colour_coded(source: Source) -> bool:
    return any(isinstance(label, str) for label in listed_labels(source))


def grey_palette(bits: int) -> Palette | None:
    """The greys of a picture with fewer than 8 bits, such as a bilevel PNG, whose 1 is white."""
    if not 0 < bits < 8:
        return None
    return tuple((grey, grey, grey) for grey in range(0, 256, 255 // (2**bits - 1)))


def pack_colours(values: np.ndarray, palette: Palette | None) -> np.ndarray:
    """Turn three bands of red, green and blue, or one of greys or palette indexes, into one of colours."""
    if palette:
        table = pack_colours(np.array(palette, np.uint8).T, None)[0]
        return table.take(values, mode="clip")
    red, green, blue = (values[band % len(values)].astype(np.uint32) for band in range(3))
    return (red << 16 | green << 8 | blue)[None]
