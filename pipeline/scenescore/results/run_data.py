"""All that a run produced, in memory."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import pyarrow as pa

from scenescore.config.schema import View
from scenescore.results.scene_rows import SceneRows
from scenescore.results.summary import Summary


@dataclass(frozen=True, repr=False, eq=False)
class RunData:
    summary: Summary
    tables: dict[str, pa.Table]  # by the stem of their Parquet file
    config: dict[str, Any]  # as config.yaml holds it
    folder: Path | None = None

    @cached_property
    def scenes(self) -> SceneRows:
        return SceneRows(self.tables["scenes"])

    def overall(self, view: str) -> Any:
        """The pooled metrics of a view, or None if it was not run."""
        return self.summary["overall"][cast(View, view)]
