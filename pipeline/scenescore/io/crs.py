"""An input's CRS, where the config may override the file."""

import pyproj

from scenescore.config.schema import Source
from scenescore.errors import InputError
from scenescore.geometry.crs import parse_crs


def is_none(setting: str | None) -> bool:
    """Whether the config says `none`, which differs from saying nothing."""
    return setting is not None and setting.lower() == "none"


def chosen_crs(source: Source, stated: str | None) -> str | None:
    """The config's CRS, else the file's."""
    crs = None if is_none(source.crs) else source.crs or stated
    if crs is not None:
        try:
            parse_crs(crs)
        except pyproj.exceptions.CRSError:
            fix = "set `crs` to a code such as EPSG:32616, or to `none`"
            raise InputError(source.path, f"the CRS {crs[:80]!r} is not known", fix) from None
    return crs
