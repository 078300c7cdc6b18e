"""The "Read as" block: how each input was understood, so that a misreading is plain to see."""

from collections.abc import Iterator
from typing import Any

from scenescore.config.schema import Config
from scenescore.io.raster import Raster
from scenescore.io.vector import native_georef
from scenescore.redaction import redact_path
from scenescore.results.summary import ReadAs
from scenescore.scenes.scene import Plan, unlike_scenes
from scenescore.stages.scan import Scan

_ROLES = ("prediction", "truth", "image", "aoi", "ignore")
_SUMMED = ("pixels", "ignored_pixels", "shapes")
_UNITS = {"probability": "probabilities", "own": "their own units"}


def read_as(config: Config, plan: Plan, scan: Scan | None) -> ReadAs:
    """Without a scan it says what the headers tell.

    Entries of the config that were read alike share a line.
    """
    rasters: dict[tuple[int, str], list[Raster]] = {}
    for scene in unlike_scenes(plan.scenes):
        for role in _ROLES:
            # The imagery decides no number, unless it is moved.
            if isinstance(raster := getattr(scene, role), Raster) and (
                role != "image" or raster.source.shift
            ):
                pieces = raster.mosaic.pieces if raster.mosaic else [raster]
                rasters.setdefault((scene.entry, role), []).extend(pieces)
    alike: dict[str, list[Any]] = {}
    for entry, role in sorted({*rasters, *plan.shapes}, key=lambda key: (_ROLES.index(key[1]), key[0])):
        reading = _blank(role, getattr(config.scenes[entry], role).path)
        if role == "image":
            reading["kind"] = "imagery"
        elif (entry, role) in rasters:
            reading |= _raster_reading(entry, role, rasters[entry, role], scan)
        else:
            shapes = plan.shapes[entry, role]
            kind = "points" if shapes.points else "boxes" if shapes.boxes else "outlines"
            reading |= {
                "kind": kind,
                "shapes": None if shapes.estimated else sum(shapes.counts.values()),
                "score_column": shapes.score_column,
            }
        if shift := getattr(config.scenes[entry], role).shift:
            reading |= {"shift": list(shift), "shift_unit": _shift_unit(plan, entry, role)}
        manner = repr([value for key, value in reading.items() if key not in ("path", *_SUMMED)])
        manner += "uncounted" * (reading["shapes"] is None)
        alike.setdefault(manner, []).append(reading)
    return {
        "inputs": [*map(_joined, alike.values()), *_polygon_readings(config, plan)],
        "paired_by": list(dict.fromkeys(plan.paired_by.values())),
    }


def _polygon_readings(config: Config, plan: Plan) -> Iterator[Any]:
    """The files of `regions` and `sample`."""
    for role, source, polygons in (
        ("regions", config.regions, plan.regions),
        ("sample", config.sample, plan.sample.cells if plan.sample else None),
    ):
        if source and polygons:
            reading = _blank(role, source.path) | {"kind": "outlines", "shapes": len(polygons.numbers)}
            unit = "m" if native_georef(polygons.file).crs else "px"
            yield reading | ({"shift": list(source.shift), "shift_unit": unit} if source.shift else {})


def _blank(role: str, path: str) -> dict[str, Any]:
    absent = dict.fromkeys(("units", "score_column", *_SUMMED))
    return {"role": role, "path": redact_path(path), "ignores": [], **absent}


def _shift_unit(plan: Plan, entry: int, role: str) -> str:
    scene = next(scene for scene in plan.scenes if scene.entry == entry and getattr(scene, role))
    georef = scene.grid.georef if scene.grid else native_georef(getattr(scene, role))
    return "m" if georef.crs else "px"


def _raster_reading(entry: int, role: str, rasters: list[Raster], scan: Scan | None) -> dict[str, Any]:
    first, scanned = rasters[0], scan and scan.rasters.get((entry, role))
    source = first.source
    stated = source.kind or (
        "labels" if source.values is not None else "mask" if role != "prediction" else None
    )
    kind = scanned.kind if scanned else stated or "scores or a mask"
    return {
        "kind": kind,
        "units": _units(first, scan) if kind.startswith(("scores", "fraction")) else None,
        "ignores": sorted({marker for raster in rasters for marker in _markers(raster)}),
        "pixels": scanned.pixels if scanned else None,
        "ignored_pixels": scanned.ignored_pixels if scanned else None,
    }


def _units(raster: Raster, scan: Scan | None) -> str:
    steps = []
    if raster.scales and raster.offsets:
        steps.append(f"value × {raster.scales[0]:g}" + f" {raster.offsets[0]:+g}" * bool(raster.offsets[0]))
    if raster.source.activation:
        steps.append(raster.source.activation)
    if scan and scan.units.name != "mask" and raster.source.kind != "fraction":
        is_divided = scan.rules.tile_rules.divisor > 1 and not steps and "int" in raster.dtype
        steps.append("value / 255" if is_divided else _UNITS.get(scan.units.name, "probabilities"))
    return f"{raster.dtype} as {', then '.join(steps)}" if steps else raster.dtype


def _markers(raster: Raster) -> Iterator[str]:
    """What marks the pixels that the file gives no value for."""
    if raster.source.nodata_means == "background":
        return
    yield from (f"nodata {value:g}" for values in raster.nodata for value in values)
    if raster.dtype.startswith("float"):
        yield "nodata (NaN)"
    if raster.alpha:
        yield "alpha"
    if raster.masked:
        yield "mask band"
    if raster.valid_range:
        yield "outside {:g} to {:g}".format(*raster.valid_range)


def _joined(readings: list[Any]) -> Any:
    first, paths = readings[0], {reading["path"] for reading in readings}
    totals = {
        key: sum(reading[key] or 0 for reading in readings) for key in _SUMMED if first[key] is not None
    }
    if len(paths) == 1:  # entries that share a file hold its shapes once
        totals.pop("shapes", None)
    more = f" and {len(paths) - 1:,} more" * (len(paths) > 1)
    return {**first, **totals, "path": min(paths) + more}
