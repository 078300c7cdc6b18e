"""What marks a pixel as having no value: a fill value, NaN, or a value outside the valid range."""

import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from scenescore.config.schema import Source

Range = tuple[float, float]

# Programs round float32's extreme, their favourite nodata, to anything from 3.4e38 on.
_EXTREME = 3.39e38
_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")


def given_nodata(source: Source) -> tuple[float, ...]:
    """The numbers under the config's `nodata`."""
    if isinstance(source.nodata, str):
        return ()
    return source.nodata if isinstance(source.nodata, tuple) else (source.nodata,)


def fill_values(attributes: Mapping[str, Any]) -> tuple[float, ...]:
    stated = (attributes.get(key) for key in ("_FillValue", "missing_value", "nodata"))
    return tuple(dict.fromkeys(fill for value in stated for fill in _numbers(value)))


def valid_range(attributes: Mapping[str, Any], stored: str, scale: float, offset: float) -> Range | None:
    """CF's `valid_range`, or `valid_min` and `valid_max`, in the units of the stored values."""
    stated = [attributes[key] for key in ("valid_range", "valid_min", "valid_max") if key in attributes]
    if not stated:
        return None
    bounds, dtype = _numbers(attributes.get("valid_range")), np.dtype(stored)
    if len(bounds) != 2:
        low, high = (_numbers(attributes.get(key)) for key in ("valid_min", "valid_max"))
        bounds = [low[0] if low else -math.inf, high[0] if high else math.inf]
    if dtype.kind in "iu" and scale and (scale, offset) != (1, 0):
        packed = sorted((bound - offset) / scale for bound in bounds)
        if _is_unpacked(stated[0], bounds, packed, dtype):
            bounds = np.rint(packed).tolist()
    if dtype.kind == "u" and str(attributes.get("_Unsigned")).lower() == "true":
        bounds = [bound % 256**dtype.itemsize if -math.inf < bound < 0 else bound for bound in bounds]
    return (float(bounds[0]), float(bounds[1])) if bounds[0] <= bounds[1] else None


def _is_unpacked(stated: Any, bounds: list[float], packed: list[float], dtype: np.dtype) -> bool:
    """CF asks for stored units, but many files give the range after scaling, and show it by its type."""
    if any(bound % 1 for bound in bounds if math.isfinite(bound)):
        return True
    if isinstance(stated, str):  # GDAL's metadata has no types
        return bounds[1] == 1
    limits = np.iinfo(dtype)
    fits = all(limits.min - 1 <= bound <= limits.max + 1 for bound in packed if math.isfinite(bound))
    return fits and np.asarray(stated).dtype.kind == "f"


def _numbers(value: Any) -> list[float]:
    """GDAL gives attributes as text, with a list written as {0,250}."""
    if value is None:
        return []
    if isinstance(value, str):
        return [float(word) for word in re.split(r"[\s,{}()\[\]]+", value) if _NUMBER.fullmatch(word)]
    return [float(item) if isinstance(item, str) else item for item in np.ravel(value).tolist()]


def can_hold(dtype: str, value: float) -> bool:
    if dtype.startswith("float"):
        return not math.isnan(value)  # NaN is ignored anyway
    return np.iinfo(dtype).min <= value <= np.iinfo(dtype).max and value == int(value)


def unmarked(band: np.ndarray, nodata: tuple[float, ...], limits: Range | None = None) -> np.ndarray | None:
    """The pixels that hold none of the nodata values and lie within the limits. NaN is not looked for."""
    tests = [_differs(band, value) for value in nodata]
    if limits:
        with np.errstate(over="ignore"):
            tests.append((band >= limits[0]) & (band <= limits[1]))
    for test in tests[1:]:
        tests[0] &= test
    return tests[0] if tests else None


def without_nan(values: np.ndarray) -> np.ndarray | None:
    """The pixels that are a number in every band."""
    return ~np.isnan(values).any(axis=0) if values.dtype.kind == "f" and _has_nan(values) else None


def _differs(band: np.ndarray, nodata: float) -> np.ndarray:
    if band.dtype.kind != "f":
        return band != int(nodata)
    with np.errstate(over="ignore"):
        if _EXTREME <= abs(nodata) < np.inf:
            edge = band.dtype.type(_EXTREME)
            return band > -edge if nodata < 0 else band < edge
        return band != band.dtype.type(nodata)


def _has_nan(values: np.ndarray) -> bool:
    """In one vectorised pass that allocates nothing."""
    if values.dtype == np.float16:  # NumPy's float16 loops are slow, and NaN's bits lie beyond infinity's
        return bool(values.view(np.int16).max() > 0x7C00 or values.view(np.uint16).max() > 0xFC00)
    return bool(np.isnan(values.max()))
