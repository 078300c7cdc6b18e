"""A run's results, as Python sees them. Each library is imported when it is first needed."""

from dataclasses import dataclass
from functools import cached_property
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from scenescore.errors import printable

if TYPE_CHECKING:
    from geopandas import GeoDataFrame
    from matplotlib.axes import Axes
    from xarray import Dataset


@dataclass(frozen=True, repr=False, eq=False)
class Result:
    """What `run`, `evaluate` and `load` return. What belongs to a view that was not run is None."""

    summary: dict[str, Any]
    tables: dict[str, pa.Table]  # by the stem of their Parquet file
    config: dict[str, Any]  # as config.yaml holds it
    folder: Path | None = None

    @property
    def passed(self) -> bool:
        """Whether every `require` line holds."""
        verdict = self.summary.get("require")
        return not verdict or verdict["passed"]

    @cached_property
    def pixel(self) -> "Dataset | None":
        """The pixel curves. Pick one with `sel(scope="overall")`, `sel(scene=...)` and the like."""
        return self._curves("pixel_curves")

    @cached_property
    def object(self) -> "Dataset | None":
        """The object curves, which are picked as `pixel`'s are, and also by `iou_threshold`."""
        return self._curves("object_curves")

    @cached_property
    def tiles(self) -> "GeoDataFrame | None":
        """The pixel counts, in a row for each tile and threshold."""
        return self._layer("tiles")

    @cached_property
    def objects(self) -> "GeoDataFrame | None":
        """A row for each truth and detection, with its outcome."""
        return self._layer("objects")

    def plot_roc(self, ax: "Axes | None" = None, **options: Any) -> "Axes":
        """Draw the pixel view's ROC curves. The options are `by`, `label` and `log`."""
        from scenescore.outputs.plots import plot_roc

        return plot_roc(self, ax, **options)

    def plot_pr(self, ax: "Axes | None" = None, **options: Any) -> "Axes":
        """Draw precision against recall. The options are `view`, `by` and `label`."""
        from scenescore.outputs.plots import plot_pr

        return plot_pr(self, ax, **options)

    def __repr__(self) -> str:
        count = len(self.summary["scenes"])
        parts = [f"{count:,} scene{'s' * (count != 1)}"]
        for view, metrics in self.summary["overall"].items():
            if metrics:
                parts.append(f"{view} {_headline(metrics)}")
        return f"<scenescore.Result: {'; '.join(parts)}>"

    def _repr_html_(self) -> str:
        from scenescore.outputs.terminal import summary_text

        notes = "".join(f"<li>{escape(printable(note))}</li>" for note in self.summary["notes"])
        # The class keeps notebooks from reading a name between dollar signs as mathematics.
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f'<pre style="white-space: pre; overflow-x: auto">{escape(summary_text(self.summary))}</pre>'
            f"{notes and f'<ul>{notes}</ul>'}</div>"
        )

    def _curves(self, name: str) -> "Dataset | None":
        if name not in self.tables:
            return None
        from scenescore.outputs.labelled import curve_dataset

        return curve_dataset(self.tables[name])

    def _layer(self, name: str) -> "GeoDataFrame | None":
        if name not in self.tables:
            return None
        from scenescore.outputs.labelled import layer

        return layer(self.tables[name])


def _headline(metrics: dict[str, Any]) -> str:
    figures = {
        "ROC AUC": metrics.get("roc_auc"),
        "AP": metrics.get("average_precision", metrics.get("mean_average_precision")),
        "F1": metrics["at"][0]["f1"] if metrics["at"] else None,
    }
    shown = [f"{name} {value:.3f}" for name, value in figures.items() if value is not None]
    return ", ".join(shown) or "with no building"
