"""The type of summary.json. Each view's metrics are in `scenescore.metrics`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, NotRequired, TypedDict

from scenescore.config.schema import View
from scenescore.metrics import ObjectMetrics, PixelMetrics, Scope

FORMAT = 2
VIEWS: tuple[View, View] = ("pixel", "object")


@dataclass(frozen=True)
class Within:
    """Marks the scope of the metrics below a key."""

    scope: Scope


class BothViews(TypedDict):
    """A view that was not run is None."""

    pixel: PixelMetrics | None
    object: ObjectMetrics | None


class SceneResult(BothViews):
    background: bool
    clean: NotRequired[bool | None]  # only for a background scene


class FalseAlarms(TypedDict):
    """What one view found in the background scenes."""

    scenes: int
    clean: int | None
    false_positives: int | None
    area_km2: float | None
    false_positives_per_km2: float | None


# `with` is a keyword, so these two can't be written as classes.
_PixelSubsets = TypedDict("_PixelSubsets", {"with": PixelMetrics, "without": PixelMetrics | None})
_ObjectSubsets = TypedDict("_ObjectSubsets", {"with": ObjectMetrics, "without": ObjectMetrics | None})


class PixelBackground(FalseAlarms, _PixelSubsets): ...


class ObjectBackground(FalseAlarms, _ObjectSubsets): ...


class Background(TypedDict):
    scenes: int
    clean: int | None
    pixel: PixelBackground | None
    object: ObjectBackground | None


class GateMembers(TypedDict):
    """The scenes, classes or groups that a `*` stood for."""

    judged: int
    failed: int
    left_out: int
    worst: dict[str, float | None]  # the first few that failed, with their values


class GateResult(TypedDict):
    line: str
    value: float | None  # with `*`, the worst member's
    passed: bool
    members: NotRequired[GateMembers]


class Verdict(TypedDict):
    passed: bool
    lines: list[GateResult]


class InputReading(TypedDict):
    """How the files in one role were understood."""

    role: str
    path: str
    kind: str
    units: str | None
    ignores: list[str]
    pixels: int | None
    ignored_pixels: int | None
    shapes: int | None
    score_column: str | None
    shift: NotRequired[list[float]]
    shift_unit: NotRequired[str]


class ReadAs(TypedDict):
    inputs: list[InputReading]
    paired_by: list[str]


class RunInfo(TypedDict):
    versions: dict[str, str]
    views: list[View]
    score_units: str | None
    score_divisor: int
    passes: int
    inputs: Mapping[str, dict[str, str]]  # by scene, then by role
    tables: list[str]
    seconds: float
    date: NotRequired[str]  # in UTC; format 1 has none
    migrated_from: NotRequired[int]


class Summary(TypedDict):
    format: int
    overall: Annotated[BothViews, Within("overall")]
    scenes: Annotated[Mapping[str, SceneResult], Within("scene")]
    classes: Annotated[dict[str, BothViews], Within("pooled")]
    groups: Annotated[dict[str, dict[str, BothViews]], Within("pooled")]  # by tag, then by its value
    background: Annotated[Background, Within("subset")]
    require: Verdict | None
    maps: dict[str, Any] | None
    read_as: ReadAs
    notes: list[str]
    run: RunInfo


TRUTH_KEYS = {"pixel": "truth_pixels", "object": "truths"}
