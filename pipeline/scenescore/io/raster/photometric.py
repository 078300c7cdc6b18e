"""Files whose stored values are not their brightness: white-is-zero TIFFs, and palettes of greys."""

from collections.abc import Callable

import numpy as np

from scenescore.config.schema import Source
from scenescore.errors import InputError
from scenescore.io.raster.colours import listed_labels
from scenescore.io.raster.raster import Brightness, Header, Palette


def means_stored_values(source: Source) -> bool:
    """Whether the config says what the stored values mean, which outranks how the file displays them."""
    scaled = (source.scale, source.offset) != (None, None)
    return scaled or bool(listed_labels(source)) or source.kind == "instances"


def stated_brightness(header: Header) -> Brightness | None:
    """How the file displays its values, unless higher ones are simply brighter or have a colour."""
    if header.white_is_zero:
        return Brightness(black=2**header.bits - 1)
    return _palette_brightness(header.palette) if header.palette else None


def _palette_brightness(palette: Palette) -> Brightness | None:
    """Programs that shrink PNG and GIF files list the greys in any order, and pad the list with black."""
    if len(palette) > 256 or any(not red == green == blue for red, green, blue in palette):
        return None
    greys = bytes(colour[0] for colour in palette)
    used = greys.rstrip(b"\0")
    if greys[0] == min(greys) and list(used) == sorted(used):
        return None
    bilevel = len(set(greys)) == 2
    return Brightness(table=bytes(grey > min(greys) for grey in greys) if bilevel else greys)


def choose_brightness(source: Source, header: Header, sample: Callable[[], np.ndarray]) -> Brightness | None:
    """White is building in a picture. Raise where the stored values are as likely to be what was meant."""
    brightness = stated_brightness(header)
    if brightness is None or means_stored_values(source) or header.scales[0] != 1:
        return None
    if not header.white_is_zero:
        error_bound = "a map's palette may be only a legend" if header.grid.georeferenced else None
    elif not header.dtypes[0].startswith("uint"):
        error_bound = f"{header.dtypes[0]} values have no black"
    elif header.bits == 1:
        error_bound = "tifffile says so of every boolean array" if "tifffile" in header.software else None
    else:
        error_bound = "it holds only 0 and 1, which both look white" if sample().max() == 1 else None
    if error_bound:
        cause = f"says that its higher values are not the brighter ones, but {error_bound}"
        fix = (
            "for a mask, set `values` to the stored value of buildings, such as [0] or [1]; "
            "for scores, set `scale` and `offset`, which apply to the stored values"
        )
        raise InputError(source.path, cause, fix)
    return brightness
