"""Coordinate reference systems: parsing, naming and comparing them."""

from functools import lru_cache

import pyproj

from scenescore.errors import InputError

LON_LAT = "EPSG:4326"


@lru_cache(maxsize=256)
def parse_crs(crs: str) -> pyproj.CRS:
    return pyproj.CRS.from_user_input(crs)


def crs_name(crs: str | None) -> str:
    """A short name, for messages."""
    if crs is None:
        return "no CRS"
    authority = parse_crs(crs).to_authority()
    return ":".join(authority) if authority else parse_crs(crs).name


@lru_cache(maxsize=256)
def same_crs(this: str | None, other: str | None) -> bool:
    if this is None or other is None or this == other:
        return this == other
    first, second = parse_crs(this), parse_crs(other)
    if first.is_engineering and second.is_engineering:  # formats keep only such a CRS's name and unit
        names = {crs.name.replace("_", " ").casefold() for crs in (first, second)}
        units = {round(crs.axis_info[0].unit_conversion_factor, 9) for crs in (first, second)}
        return len(names) == len(units) == 1
    return first.equals(second, ignore_axis_order=True)


@lru_cache(maxsize=256)
def transformer(source: str, target: str) -> pyproj.Transformer:
    try:
        return pyproj.Transformer.from_crs(parse_crs(source), parse_crs(target), always_xy=True)
    except pyproj.exceptions.ProjError:
        raise no_transformation("crs", source, target) from None


def no_transformation(where: str, source: str, target: str) -> InputError:
    """The error for a CRS that is tied to no place on Earth, such as a site's own grid."""
    return InputError(
        where,
        f"coordinates can't be converted between {crs_name(source)} and {crs_name(target)}",
        "set `crs` on the input in a local CRS to the one that it is really in, "
        "or `crs: none` on every input if they all share one local grid",
    )
