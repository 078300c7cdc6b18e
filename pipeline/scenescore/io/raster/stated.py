"""Adding what a STAC item states of a file's bands to what the file says of itself."""

import math
from dataclasses import replace
from itertools import zip_longest

from scenescore.config.schema import Source, StatedBand
from scenescore.errors import InputError, count_of
from scenescore.io.raster.raster import Header


def with_stated_bands(source: Source, header: Header) -> Header:
    """Raises where the two disagree, unless a key of the config overrides both."""
    if source.stated is None:
        return header
    bands = _for_each_band(source, header)
    scales, offsets, nodata = list(header.scales), list(header.offsets), list(header.nodata)
    for at, band in enumerate(bands):
        for key, values, plain in (("scale", scales, 1), ("offset", offsets, 0)):
            if (stated := getattr(band, key)) is None or getattr(source, key) is not None:
                continue
            if values[at] == plain:
                values[at] = stated
            elif not math.isclose(stated, values[at], rel_tol=1e-6):
                raise _disagreement(source, key, values[at], stated)
        if band.nodata is not None and source.nodata == "auto":
            known = [value for value in nodata[at] if not math.isnan(value)]
            if not known:
                nodata[at] = (band.nodata,)
            elif not any(math.isclose(band.nodata, value, rel_tol=1e-6) for value in known):
                raise _disagreement(source, "nodata", known[0], band.nodata)
    names = zip_longest(header.band_names, (band.names for band in bands), fillvalue=())
    return replace(
        header,
        scales=tuple(scales),
        offsets=tuple(offsets),
        nodata=tuple(nodata),
        band_names=tuple(in_file + in_item for in_file, in_item in names),
    )


def _for_each_band(source: Source, header: Header) -> list[StatedBand]:
    assert source.stated is not None
    each, shared, of_asset = source.stated
    count = len(header.dtypes)
    if len(each) == count or (len(each) == count - 1 and header.colours[-1:] == ("alpha",)):
        return [*each, StatedBand()][:count]
    # An item's own list covers all its assets, so it needn't fit this one.
    units = {band._replace(names=()) for band in each} or {shared}
    if len(units) == 1 and not (of_asset and len(each) > count):
        return [*units] * count
    keys = source.scale, source.offset, None if source.nodata == "auto" else source.nodata
    for key, values in zip(keys, list(zip(*units, strict=True))[1:], strict=True):
        if key is None and any(value is not None for value in values):
            cause = f"has {count_of(count, 'band')}, and its STAC item describes {len(each)}"
            raise InputError(source.path, cause, "correct the item, or set `scale`, `offset` and `nodata`")
    return [StatedBand()] * count


def _disagreement(source: Source, key: str, in_file: float, in_item: float) -> InputError:
    cause = f"states the {key} {in_file:g}, and its STAC item states {in_item:g}"
    return InputError(source.path, cause, f"set `{key}` to the right one")
