"""Combining a raster's header with its config keys into a Raster."""

import math
import os
from collections.abc import Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from scenescore.config.schema import Source
from scenescore.errors import InputError
from scenescore.geometry.grid import Georef, Grid
from scenescore.geometry.shift import shifted_grid
from scenescore.io.crs import chosen_crs, is_none
from scenescore.io.gdal_access import confirmed_header
from scenescore.io.paths import is_url, suffix
from scenescore.io.raster.bands import Sampler, choose_bands, numbered_bands, sample_window
from scenescore.io.raster.colours import (
    grey_palette,
    is_colour_coded,
    label_number,
    listed_labels,
    pack_colours,
)
from scenescore.io.raster.files import with_reader
from scenescore.io.raster.markers import Range, can_hold, given_nodata
from scenescore.io.raster.photometric import choose_brightness
from scenescore.io.raster.raster import Brightness, Header, Palette, Raster, Reader
from scenescore.io.raster.stated import with_stated_bands
from scenescore.io.session import once
from scenescore.io.storage import exists
from scenescore.io.versions import file_version
from scenescore.redaction import redact

MAX_SCENE_PIXELS = 10**13
MAX_BLOCK_BYTES = 2 << 30


def describe_raster(
    source: Source, *, classes: int = 0, backdrop: bool = False, class_names: Sequence[str] = ()
) -> Raster:
    """Read the header, and raise for every fault that it shows.

    `classes` is how many the run has. A `backdrop` needs no `band`: it gives red, green and blue, or grey.
    """
    if source.data is None:
        _check_path(source.path)
    describe = partial(_describe, source, classes, backdrop, class_names)
    return confirmed_header(source.path, partial(with_reader, source, describe))


def check_size(where: str, grid: Grid, fix: str) -> None:
    if not 0 < grid.window.pixels <= MAX_SCENE_PIXELS:
        cause = f"has {grid.width:,} × {grid.height:,} pixels, and the limit is 1 to {MAX_SCENE_PIXELS:,}"
        raise InputError(where, cause, fix)


def _check_path(path: str) -> None:
    if not exists(path):
        fix = "check the path and its letter case"
        if path.startswith("/vsi") or ("://" in path and not is_url(path)):
            fix = "give a plain path, or an http, https, s3, gs or az URL"
        raise InputError(redact(path), "no such file", fix)
    if not suffix(path) and os.path.isdir(path):
        raise InputError(path, "is a folder, and one raster is needed here", "name one of its files")


def _describe(
    source: Source, classes: int, backdrop: bool, class_names: Sequence[str], reader: Reader
) -> Raster:
    header = reader.header()
    _check_header(source, header)
    header = with_stated_bands(source, header)
    source = numbered_bands(source, header, class_names)

    # Thousands of files in a row may differ only in their path and place, and so be read in the same way.
    stored, latest = header.grid, once(_latest_reading)
    given = vars(source) | {"path": None}, vars(header) | {"grid": stored.georeferenced}, classes, backdrop
    known, reading = latest[0]
    if given != known:
        sampled = []

        def sample(bands: tuple[int, ...]) -> np.ndarray:
            sampled.append(_shared_dtype(source, header, bands))
            return reader.read(bands, sample_window(stored), False).values

        reading = _reading(source, header, classes, backdrop, sample)
        if header.driver and not sampled:
            latest[0] = given, reading
    crs = chosen_crs(source, stored.georef.crs)
    grid = Grid(stored.height, stored.width, Georef(crs, stored.georef.transform))
    grid = shifted_grid(grid, source.shift) if crs else grid  # without a CRS, its scene decides on the shift
    return Raster(source, grid, version=file_version(source.path) if header.driver else None, **reading)


def _latest_reading() -> list[tuple[object, dict[str, Any]]]:
    return [(None, {})]


def _reading(source: Source, header: Header, classes: int, backdrop: bool, sample: Sampler) -> dict[str, Any]:
    """The fields of a `Raster` that say how its values are read."""
    choice = choose_bands(source, header, classes, backdrop, sample)
    dtype = _shared_dtype(source, header, choice.bands)
    brightness = None if backdrop else choose_brightness(source, header, lambda: sample(choice.bands))
    nodata, zero_is_nodata = _nodata(source, header, choice.bands, dtype, brightness)
    _check_values(source, nodata, header.palette)
    scales = tuple(source.scale or header.scales[band - 1] for band in choice.bands)
    offsets = tuple(
        header.offsets[band - 1] if source.offset is None else source.offset for band in choice.bands
    )
    if not all(scales) or not all(map(math.isfinite, scales + offsets)):
        cause = f"states a scale of {scales[0]} and an offset of {offsets[0]}"
        raise InputError(source.path, cause, "set `scale` and `offset`")
    scaled = (source.scale, source.offset) != (None, None) or set(scales) != {1} or any(offsets)
    spare = set(range(1, len(header.dtypes) + 1)) - {*choice.bands, choice.alpha}
    reading = {
        **choice._asdict(),
        "dtype": dtype,
        "block": header.block,
        "scales": scales if scaled else None,
        "offsets": offsets if scaled else None,
        "zero_is_nodata": zero_is_nodata,
        "nodata": nodata,
        "masked": header.masked or (header.colour_key and source.nodata == "auto"),
        "driver": header.driver,
        "lossy": header.lossy,
        "palette": None if brightness else header.palette,
        "valid_range": None if source.nodata == "none" else _valid_range(header, choice.bands),
        "brightness": brightness,
        "band_names": header.band_names if any(header.band_names) else (),
        "spare_band": spare.pop() if classes > 1 and len(spare) == len(set(header.dtypes)) == 1 else None,
    }
    if backdrop or not is_colour_coded(source):
        return reading
    packed = {"dtype": "uint32", "bands": choice.bands[:1], "picked": (0,), "scales": None, "offsets": None}
    colours = {"colour_bands": choice.bands, "palette": header.palette or grey_palette(header.bits)}
    return reading | packed | colours


def _check_header(source: Source, header: Header) -> None:
    check_size(source.path, header.grid, "split it into several scenes")
    if not header.dtypes:
        raise InputError(source.path, "has no band", "check that it is the right array")
    if header.control_points and not is_none(source.crs):
        cause = "is placed only by ground control points or RPCs, so its pixels form no grid on the map"
        fix = "warp it first (gdalwarp), or set `crs: none` to score it in pixels"
        raise InputError(source.path, cause, fix)
    if source.layer and header.driver:
        raise InputError(source.path, "has bands and no layers", "use `band` in place of `layer`")
    a, b, _, d, e, _ = transform = header.grid.georef.transform
    if a * e == b * d or not all(map(math.isfinite, transform)):
        raise InputError(source.path, f"its geotransform {transform} gives pixels no area", "correct it")


def _shared_dtype(source: Source, header: Header, bands: tuple[int, ...]) -> str:
    dtype, *others = dict.fromkeys(header.dtypes[band - 1] for band in bands)
    if others:
        raise InputError(
            source.path, f"mixes {dtype} and {others[0]} bands", "set `band` to bands of one type"
        )
    if not dtype.startswith(("int", "uint", "float")) or np.dtype(dtype).itemsize > 8:
        raise InputError(source.path, f"holds {dtype} values", "give integers or floats of up to 64 bits")
    if header.driver and math.prod(header.block) * np.dtype(dtype).itemsize > MAX_BLOCK_BYTES:
        cause = f"is stored in blocks of over {MAX_BLOCK_BYTES >> 30} GiB, which can only be decoded whole"
        raise InputError(source.path, cause, "save it tiled (gdal_translate -co TILED=YES)")
    return dtype


def _nodata(
    source: Source, header: Header, bands: tuple[int, ...], dtype: str, brightness: Brightness | None
) -> tuple[tuple[tuple[float, ...], ...], bool]:
    """The values that reads ignore in each band, and whether the file also names 0."""
    if source.nodata == "auto":
        stated = [
            tuple(value for value in header.nodata[band - 1] if can_hold(dtype, value)) for band in bands
        ]
        named = list(chain(*stated))
        delivered = brightness.of(np.array(named, dtype)).tolist() if brightness else named
        zeros = {value for value, result in zip(named, delivered, strict=True) if result == 0}
        stated, zero = (
            [tuple(value for value in values if value not in zeros) for values in stated],
            bool(zeros),
        )
    else:
        stated, zero = [given_nodata(source)] * len(bands), False
    kept = tuple(tuple(value for value in values if can_hold(dtype, value)) for values in stated)
    return kept if any(kept) else (), zero


def _valid_range(header: Header, bands: tuple[int, ...]) -> Range | None:
    """The narrowest range that holds those of all the bands."""
    ranges = [limits for band in bands if (limits := header.valid_ranges[band - 1])]
    if len(ranges) < len(bands):
        return None
    return min(low for low, _ in ranges), max(high for _, high in ranges)


def _check_values(source: Source, nodata: tuple[tuple[float, ...], ...], palette: Palette | None) -> None:
    hidden, coded = set(chain(*nodata)), is_colour_coded(source)
    if coded and hidden:
        firsts = np.array([values[:1] for values in nodata if all(nodata)], np.int64)
        hidden = set(pack_colours(firsts, palette).ravel().tolist()) if firsts.size else set()
    if both := hidden.intersection(map(label_number, listed_labels(source))):
        label = f"#{int(min(both)):06x}" if coded else f"{min(both):g}"
        cause = f"{label} is both one of its `values` and its nodata, so those pixels would be ignored"
        raise InputError(source.path, cause, "set `nodata: none`, or take it out of `values`")
