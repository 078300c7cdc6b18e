"""What each view hands to the summary."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
import pyarrow as pa

from scenescore.metrics import ObjectMetrics, PixelMetrics
from scenescore.results.table_files import StoredTable
from scenescore.scenes.validate.shapes import FeatureRepairs

Metrics = TypeVar("Metrics", PixelMetrics, ObjectMetrics)


@dataclass(frozen=True)
class ViewResult(Generic[Metrics]):
    overall: Metrics
    scenes: pa.Array  # a row of metrics for each scene, in the plan's order
    classes: dict[str, Metrics]
    groups: dict[str, dict[str, Metrics]]  # by tag or region column, then by its value
    is_background: np.ndarray  # by scene: whether its valid area holds no truth
    background_areas_km2: list[float | None]
    without_background: Metrics | None
    tables: dict[str, StoredTable]  # by file stem
    notes: list[str]
    repairs: FeatureRepairs
    score_bins: tuple[np.ndarray, np.ndarray]  # each one's lowest and highest score, in rising order


def total_area(areas: Sequence[float | None]) -> float | None:
    """None if any of them is unknown."""
    known = [area for area in areas if area is not None]
    return math.fsum(known) if len(known) == len(areas) else None
