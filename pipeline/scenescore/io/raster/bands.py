"""Which bands to read."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from scenescore.config.schema import Source
from scenescore.errors import InputError, listing
from scenescore.geometry.grid import Grid, Window
from scenescore.io.raster.colours import is_colour_coded
from scenescore.io.raster.raster import Header

Sampler = Callable[[tuple[int, ...]], np.ndarray]

SAMPLE_SIDE = 256


class Choice(NamedTuple):
    bands: tuple[int, ...]
    picked: tuple[int, ...]
    alpha: int | None
    twins: tuple[int, ...] = ()


def numbered_bands(source: Source, header: Header, class_names: Sequence[str]) -> Source:
    """The source with numbers for the names in `band`. Without `band`, classes take their namesakes."""
    if not source.band:
        named = [_bands_called(name, header) for name in class_names if len(header.dtypes) > 1]
        if not named or source.values or any(len(bands) != 1 for bands in named):
            return source
        return source.model_copy(update={"band": tuple(bands[0] for bands in named)})
    if not any(isinstance(band, str) for band in source.band):
        return source
    numbers = (_band_called(band, source, header) if isinstance(band, str) else band for band in source.band)
    return source.model_copy(update={"band": tuple(numbers)})


def _bands_called(name: str, header: Header) -> list[int]:
    """Letter case matters only where it tells two bands apart."""
    bands = list(enumerate(header.band_names, 1))
    exact = [band for band, names in bands if name in names]
    return exact or [band for band, names in bands if name.casefold() in map(str.casefold, names)]


def _band_called(name: str, source: Source, header: Header) -> int:
    if len(bands := _bands_called(name, header)) == 1:
        return bands[0]
    fix = f"set `band` to a number from 1 to {len(header.dtypes)}"
    if bands:
        raise InputError(source.path, f"its bands {listing(bands)} are all called {name!r}", fix)
    if known := list(dict.fromkeys(known for names in header.band_names for known in names)):
        fix += f", or to one of {listing(known, 20)}"
    raise InputError(source.path, f"has no band called {name!r}", fix)


def choose_bands(source: Source, header: Header, classes: int, backdrop: bool, sample: Sampler) -> Choice:
    count, asked = len(header.dtypes), tuple(map(int, source.band or ()))
    if asked and max(asked) > count:
        cause = f"has no band {max(asked)}: it has {count}"
        raise InputError(source.path, cause, f"set `band` to a number from 1 to {count}")
    alpha = _alpha(source, header, classes, None if backdrop else sample)
    data = tuple(band for band in range(1, count + 1) if band != alpha)
    if backdrop:
        return _all_of(asked or _colour_bands(header, data), alpha)
    if is_colour_coded(source):
        return _all_of(_coded_bands(source, header, asked or _colour_bands(header, data)), alpha)
    if asked and len(asked) not in (1, classes):
        fix = f"give one band for each of the {classes} classes" if classes else "give one, or list `classes`"
        raise InputError(source.path, f"`band` names {len(asked)} bands", fix)
    if source.activation == "softmax":
        if len(data) == 1:
            raise InputError(
                source.path, "`softmax` of a single band is always 1", "use `activation: sigmoid`"
            )
        if len(asked or data) != max(classes, 1):
            raise needs_band(source, len(data), header.band_names, classes)
        return Choice(data, tuple(map(data.index, asked or data)), alpha)
    if asked or len(data) == 1:
        return _all_of(asked or data, alpha)

    values = sample(data)
    if len(data) == classes:
        # A label picture saved as RGB also has three bands. A blank sample is alike in all bands, and proves
        # nothing.
        if all_alike(values) and len(np.unique(values)) > 1 and header.colours[:1] == ("red",):
            fix = f"set `band: 1` if it holds labels, or `band: {list(data)}` if each band is a class"
            raise InputError(source.path, f"has {classes} colour bands that look identical", fix)
        return _all_of(data, alpha)
    if not all_alike(values) or len({(header.scales[b - 1], header.offsets[b - 1]) for b in data}) > 1:
        raise needs_band(source, len(data), header.band_names, classes)
    return Choice(data[:1], (0,), alpha, data[1:])


def sample_window(grid: Grid) -> Window:
    return Window(grid.height // 2, grid.width // 2, 0, 0).pad(SAMPLE_SIDE // 2).intersection(grid.window)


def looks_graded(values: np.ndarray) -> bool:
    return bool(np.count_nonzero((values > 0) & (values < values.max())) > values.size / 4)


def all_alike(values: np.ndarray) -> bool:
    return all(np.array_equal(values[0], band, equal_nan=values.dtype.kind == "f") for band in values[1:])


def needs_band(source: Source, count: int, names: Sequence[Sequence[str]], classes: int = 0) -> InputError:
    fix = "set `band` to the one that holds buildings, counting from 1"
    if classes:
        fix = f"set `band` to a list with the band of each of the {classes} classes, or to the band of labels"
    if known := [repr(of_band[0]) for of_band in names if of_band]:
        fix = f"{fix.removesuffix(', counting from 1')}, by name: {listing(known, 20)}"
        fix += "; a band without a name takes its number, from 1" * (len(known) < count)
    return InputError(source.path, f"has {count} bands that differ", fix)


def _all_of(bands: tuple[int, ...], alpha: int | None) -> Choice:
    return Choice(bands, tuple(range(len(bands))), alpha)


def _colour_bands(header: Header, data: tuple[int, ...]) -> tuple[int, ...]:
    colours = ("red", "green", "blue")
    if set(colours) <= set(header.colours):
        return tuple(header.colours.index(colour) + 1 for colour in colours)
    return data[:3] if len(data) >= 3 else data[:1]


def _coded_bands(source: Source, header: Header, bands: tuple[int, ...]) -> tuple[int, ...]:
    if len(bands) not in (1, 3):
        fix = "set `band` to its red, green and blue bands, or leave it out"
        raise InputError(source.path, f"`values` lists colours, and `band` names {len(bands)} bands", fix)
    if (dtype := header.dtypes[bands[0] - 1]) != "uint8" and not header.palette:
        cause = f"`values` lists colours, and it holds {dtype} values where colours are uint8"
        raise InputError(source.path, cause, "list its labels as numbers, or save it as 8-bit RGB")
    return bands


def _alpha(source: Source, header: Header, classes: int, sample: Sampler | None) -> int | None:
    """GDAL calls the last of any four uint8 bands alpha unless told otherwise, so the name may be wrong."""
    if "alpha" not in header.colours[1:]:
        return None
    alpha = header.colours.index("alpha", 1) + 1
    if source.band and (alpha in source.band or source.nodata == "none"):
        return None
    if sample is None or is_colour_coded(source) or header.dtypes != ("uint8",) * 4:
        return alpha
    graded = looks_graded(sample((alpha,)))
    if graded and classes == 4:
        return None
    if graded or (classes in (3, 4) and not source.band and header.driver == "GTiff"):
        cause = f"band {alpha} is marked as alpha, but may hold scores or a class"
        fix = "set `band` to the bands to score, and add `nodata: none` if the last is no mask"
        raise InputError(source.path, cause, fix)
    return alpha
