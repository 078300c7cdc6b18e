"""All that a run produced."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, cast

from scenescore.config.schema import View
from scenescore.results.scene_rows import SceneRows
from scenescore.results.summary import Summary
from scenescore.results.table_files import Tables


@dataclass(frozen=True, repr=False, eq=False)
class RunData:
    summary: Summary
    tables: Tables
    config: dict[str, Any]  # as config.yaml holds it
    folder: Path | None = None

    @cached_property
    def scenes(self) -> SceneRows:
        return SceneRows(self.tables["scenes"])

    def overall(self, view: str) -> Any:
        """The pooled metrics of a view, or None if it was not run."""
        return self.summary["overall"][cast(View, view)]
