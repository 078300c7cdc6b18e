"""Whether two runs scored the same truth by the same rules, wherever their files lay."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scenescore.errors import InputError, listing
from scenescore.results.run_data import RunData
from scenescore.tables import text_column

AREA_TOLERANCE = 1e-3  # reprojection changes an area by less than this share
_DESIGN = "cell", "stratum", "stratum_size"
_RULES: dict[str, dict[str, Any]] = {
    "pixel": {"all_touched": False, "ignore_boundary": 0},
    "object": {"min_area": 0, "max_detections": None, "dissolve": False},
}
SAME_TRUTH = "run both against the same truth, with the same `shift` if it has one"
_SAME_VALID_AREA = (
    "give both the same `image`, `aoi` and `ignore`, with either prediction's nodata under `ignore`"
)


@dataclass(frozen=True)
class Pair:
    names: tuple[str, str]
    results: tuple[RunData, RunData]

    def refuse(self, cause: str, fix: str) -> NoReturn:
        raise InputError(" and ".join(self.names), f"they can't be compared, as {cause}", fix)


def with_same_ids(pair: Pair, view: str) -> RunData:
    """The second run under the first one's scene ids, in every table but that of its objects.

    A scene's default id is its prediction's file name, which differs from model to model. Such scenes are
    paired in the order of their ids, and the checks of their truth then prove them the same or stop.
    """
    first, second = pair.results
    ids, other_ids = (sorted(result.scenes.ids) for result in pair.results)
    if ids == other_ids:
        return second
    only = sorted(set(ids) - set(other_ids)), sorted(set(other_ids) - set(ids))

    def truths(result: RunData, scenes: list[str]) -> list[int]:
        return list(map(result.scenes.truths(view).__getitem__, scenes))

    in_step = len(ids) == len(other_ids) and only[0] == [
        a for a, b in zip(ids, other_ids, strict=True) if a != b
    ]
    counts = truths(first, only[0])
    if not (in_step and (len(ids) == 1 or counts == truths(second, only[1])) and all(counts)):
        sides = zip(pair.names, only, strict=True)
        difference = "; ".join(f"only {name} has {listing(scenes, 3)}" for name, scenes in sides if scenes)
        pair.refuse(
            f"their scenes differ: {difference}", "run both on the same scenes, each under the same `id`"
        )
    tables = {}
    for name in second.tables.keys() & {"pixel_ground", "object_ground", "scenes"}:
        table = second.tables[name]
        which = pc.index_in(table["scene"], pa.array(other_ids)).to_numpy()
        tables[name] = table.set_column(table.column_names.index("scene"), "scene", text_column(ids, which))
    return replace(second, tables=second.tables | tables)


def check_rules(pair: Pair, views: list[str]) -> None:
    """Stop unless the sample, the classes and the protocol are the same."""
    first, second = (sample_cells(result, views[0]) for result in pair.results)
    if not all(np.array_equal(first.get(key, []), second.get(key, [])) for key in _DESIGN):
        pair.refuse("their `sample` differs", "run both with the same cells, strata and sizes")
    rules = [_rules(result, views) for result in pair.results]
    if "object" in views:
        overall = (result.overall("object") for result in pair.results)
        if not all(metrics["detections"] + metrics["ignored_detections"] for metrics in overall):
            del rules[0]["object.geometry"]  # a run without detections scores the same either way
    for key, value in rules[0].items():
        if value != rules[1][key]:
            shown = " and ".join("not set" if rule[key] is None else str(rule[key]) for rule in rules)
            fix = f"run both with the same `{key}`"
            if key == "object.geometry":
                fix = "set `object.geometry: box` in both, as `auto` goes by the shapes of each model"
            pair.refuse(f"`{key}` differs ({shown})", fix)


def sample_cells(result: RunData, view: str) -> dict[str, np.ndarray]:
    """The columns of the view's counts by cell. A run without a sample has none."""
    if f"{view}_cells" not in result.tables:
        return {}
    table = result.tables[f"{view}_cells"]
    return {name: table[name].to_numpy() for name in table.column_names}


def _rules(result: RunData, views: list[str]) -> dict[str, Any]:
    rules: dict[str, Any] = {"classes": sorted(result.config.get("classes") or ()) or None}
    if "object" in views:
        overall = result.overall("object")
        rules["object.protocol"] = overall["protocol"]
        rules["object.max_distance"] = overall["at"][0].get("max_distance")
        # Two files of boxes are compared as boxes whatever the config asks for.
        asked = (result.config.get("object") or {}).get("geometry")
        rules["object.geometry"] = "polygon" if asked == "polygon" else overall["geometry"]
    if "pixel" in views:
        rules["kind"] = "fraction" if result.overall("pixel").get("fraction") else None
        rules["pixel.min_cover"] = result.overall("pixel").get("min_cover")
    for view in views:
        given = result.config.get(view) or {}
        rules |= {f"{view}.{key}": given.get(key, default) for key, default in _RULES[view].items()}
    return rules


def check_pixels(pair: Pair) -> None:
    baseline, other = (_by_scene(result.tables["pixel_ground"]) for result in pair.results)
    one_grid, same_truth = "predict on one grid", SAME_TRUTH
    if any((result.config.get("pixel") or {}).get("resolution") for result in pair.results):
        one_grid = "give both the same `image`, or else one CRS, `aoi` and `pixel.resolution`"
        same_truth += f", and {one_grid}"  # grids of one size may still lie apart
    for columns, cause, fix in (
        (("height", "width"), "their grids differ", f"{one_grid}, or compare runs of `views: [object]`"),
        (("ground_digest",), "their valid areas differ", _SAME_VALID_AREA),
        (("truth_digest",), "their truth differs", same_truth),
    ):
        if scenes := [
            name for name in baseline if any(baseline[name][key] != other[name][key] for key in columns)
        ]:
            pair.refuse(f"{cause} in {listing(scenes, 3)}", fix)


def check_valid_areas(pair: Pair) -> list[str]:
    """Stop unless both runs scored the same valid areas. Returns notes on what could not be checked."""
    baseline, other = (_by_scene(result.tables["object_ground"]) for result in pair.results)
    differing: list[str] = []
    unknown: list[str] = []
    for name in baseline:
        areas = baseline[name]["area"], other[name]["area"]
        known = [area for area in areas if area is not None]
        if len(known) == 1:
            (unknown if known[0] > 0 else differing).append(name)
        elif known and abs(known[0] - known[1]) > AREA_TOLERANCE * abs(known[0]):
            differing.append(name)
    if differing:
        pair.refuse(f"their valid areas differ in {listing(differing, 3)}", _SAME_VALID_AREA)
    note = (
        f"{listing(unknown, 3)}: only one of {' and '.join(pair.names)} says where the scene ends, "
        "so the other may count false alarms outside it; give both the same `image` or `aoi`"
    )
    return [note] if unknown else []


def shift_notes(pair: Pair) -> Iterator[str]:
    """A shift may be too small for the other checks, or may undo one that was made to a copy of the file."""
    for role in ("truth", "aoi", "ignore"):
        first, second = (_shifts(result, role) for result in pair.results)
        if first != second:
            yield (
                f"{' and '.join(pair.names)} give `{role}` different shifts ({first} and {second}); they "
                "scored nearly the same buildings, but part of any difference may come from that"
            )


def _shifts(result: RunData, role: str) -> str:
    sources = (entry.get(role) for entry in result.config.get("scenes") or ())
    shifts = {tuple(source.get("shift") or ()) for source in sources if isinstance(source, Mapping)}
    return listing([str(list(shift)) for shift in sorted(shifts) if any(shift)]) or "none"


def _by_scene(table: pa.Table) -> Mapping[str, dict[str, Any]]:
    return {row["scene"]: row for row in table.to_pylist()}
