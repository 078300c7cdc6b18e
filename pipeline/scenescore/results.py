"""What each view hands to the summary and the run folder."""

from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

Metrics = dict[str, Any]


@dataclass(frozen=True)
class ViewResult:
    """One view's metrics over each set of scenes, in the form that summary.json holds."""

    overall: Metrics
    scenes: dict[str, Metrics]
    classes: dict[str, Metrics]
    groups: dict[str, dict[str, Metrics]]  # by tag or region column, then by its value
    background_ids: frozenset[str]  # the scenes with no truth on scored ground
    background: Metrics  # scenes, clean, false_positives, area_km2, false_positives_per_km2, without
    tables: dict[str, pa.Table]  # by file stem; each curve table starts with scope, name and value
    notes: list[str] = field(default_factory=list)
    faults: Any = None  # the InputFaults met while reading shapes
    detail: Any = None  # the view's own arrays, from which further analysis starts
