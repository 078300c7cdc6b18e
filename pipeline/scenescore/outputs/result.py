"""A run's results, as Python sees them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa


@dataclass(frozen=True, repr=False)
class Result:
    summary: dict[str, Any]
    tables: dict[str, pa.Table]  # by the stem of their Parquet file
    config: dict[str, Any]  # as config.yaml holds it
    folder: Path | None = None
