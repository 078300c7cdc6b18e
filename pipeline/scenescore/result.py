"""A run's results, as Python sees them. Each library is imported when it is first needed."""

import os
from dataclasses import replace
from functools import cached_property
from html import escape
from typing import TYPE_CHECKING, Any

from scenescore.errors import count_of, printable
from scenescore.results.metric_names import metric_label, metric_value
from scenescore.results.run_data import RunData

if TYPE_CHECKING:
    from geopandas import GeoDataFrame
    from matplotlib.axes import Axes
    from xarray import Dataset


class Result(RunData):
    """A run's results, as `run`, `evaluate`, `load` and `Accumulator.compute` return them.

    Attributes
    ----------
    summary : dict
        What summary.json holds. ``summary["scenes"]`` is a mapping by scene id at any number of scenes.
    tables : mapping of pyarrow.Table
        The tables of the run folder, by the stem of their Parquet file. A large table of objects is read
        each time it is asked for; ``tables.batches("objects", columns)`` gives it in pieces.
    config : dict
        What config.yaml holds.
    folder : pathlib.Path or None
        The run folder, if one was written.

    Examples
    --------
    >>> scenescore.load("runs/first")
    <scenescore.Result: 1 scene; pixel ROC AUC 0.991, AP 0.944, F1 0.941; object AP@0.5 0.833, F1 0.800>
    """

    @property
    def passed(self) -> bool:
        """Whether every `require` line holds.

        Examples
        --------
        >>> lines = ["overall.pixel.roc_auc >= 0.999"]
        >>> scenescore.evaluate("scores.tif", "buildings.gpkg", require=lines).passed
        False
        """
        verdict = self.summary["require"]
        return not verdict or verdict["passed"]

    def metrics(self) -> dict[str, float]:
        """The metrics of the whole run and of each class and group, as a flat dict for a logger.

        Returns
        -------
        dict
            Numbers under keys such as "pixel/iou" and "classes/roof/object/f1". A metric that is undefined,
            such as precision without a detection, is left out.

        Examples
        --------
        >>> scenescore.load("runs/first").metrics()["object/f1"]
        0.8
        """
        from scenescore.results.flat import flat_metrics

        return flat_metrics(self.summary)

    @cached_property
    def pixel(self) -> "Dataset | None":
        """The pixel curves as an xarray Dataset, or None if the pixel view was not run.

        Examples
        --------
        >>> curve = scenescore.load("runs/first").pixel.sel(scope="overall")
        >>> curve.tp.values.tolist()
        [100, 100, 200, 200]
        """
        return self._curves("pixel_curves")

    @cached_property
    def object(self) -> "Dataset | None":
        """The object curves as an xarray Dataset, or None if the object view was not run.

        Examples
        --------
        >>> curve = scenescore.load("runs/first").object.sel(scope="overall", iou_threshold=0.5)
        >>> curve.tp.values.tolist()
        [1, 1, 2]
        """
        return self._curves("object_curves")

    @cached_property
    def tiles(self) -> "GeoDataFrame | None":
        """The pixel counts in a row for each tile and threshold, or None if the pixel view was not run.

        An `Accumulator`'s has no rows, since its chips lie on no map.

        Examples
        --------
        >>> int(scenescore.load("runs/first").tiles.fp.sum())
        25
        """
        return self._layer("tiles")

    @cached_property
    def objects(self) -> "GeoDataFrame | None":
        """A row for each truth and detection with its outcome, or None if the object view was not run.

        Examples
        --------
        >>> len(scenescore.load("runs/first").objects)
        5
        """
        return self._layer("objects")

    def plot_roc(
        self,
        ax: "Axes | None" = None,
        *,
        by: str | None = "scene",
        label: str | None = None,
        log: bool = False,
        view: str = "pixel",
    ) -> "Axes":
        """Draw the pixel view's ROC curves.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            By default a new figure is made.
        by : str or None, default "scene"
            What to draw beside the pooled curve: "scene", "class", the name of a tag, or nothing.
        label : str, optional
            Draw only the pooled curve, under this name, so that runs can be laid over each other.
        log : bool, default False
            Put the false positive rate on a log axis, which spreads out rare false alarms.
        view : {"pixel"}
            The object view has no true negatives, so asking for its ROC curve is an error.

        Returns
        -------
        matplotlib.axes.Axes

        Examples
        --------
        >>> scenescore.load("runs/first").plot_roc(log=True).get_xlabel()
        'False positive rate'
        """
        from scenescore.report.plots import plot_roc

        return plot_roc(self, ax, by=by, label=label, log=log, view=view)

    def plot_pr(
        self,
        ax: "Axes | None" = None,
        *,
        by: str | None = "scene",
        label: str | None = None,
        view: str | None = None,
    ) -> "Axes":
        """Draw precision against recall.

        Parameters
        ----------
        ax, by, label
            As in `plot_roc`.
        view : {"pixel", "object"}, optional
            By default the first view that was run.

        Returns
        -------
        matplotlib.axes.Axes

        Examples
        --------
        >>> scenescore.load("runs/first").plot_pr(view="object").get_ylabel()
        'Precision'
        """
        from scenescore.report.plots import plot_pr

        return plot_pr(self, ax, by=by, label=label, view=view)

    def plot_density(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the pixels by their true and predicted built share, for a run with `kind: fraction`.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            By default those of a new figure.

        Returns
        -------
        matplotlib.axes.Axes

        Examples
        --------
        >>> shares = {"path": "scores.tif", "kind": "fraction"}
        >>> scenescore.evaluate(shares, "buildings.gpkg").plot_density().get_xlabel()
        'True built share'
        """
        from scenescore.report.plots import plot_density

        return plot_density(self, ax)

    def save(self, output: str | os.PathLike, *, overwrite: bool = False) -> "Result":
        """Write a result that has no folder as a run folder, without a report.

        Parameters
        ----------
        output : path
        overwrite : bool
            Replace another run in that folder, or files that no run wrote.

        Returns
        -------
        Result
            The same result, with its `folder`.

        Examples
        --------
        >>> scenescore.evaluate("scores.tif", "buildings.gpkg").save("runs/kept").folder.name
        'kept'
        """
        from scenescore.stages.write import save_run

        return replace(self, folder=save_run(self, output, overwrite))

    def __repr__(self) -> str:
        count = len(self.scenes)
        parts = [count_of(count, "scene")]
        over_classes = len(self.summary["classes"]) > 1
        parts += [
            f"{view} {_headline(self.overall(view), over_classes)}" for view in self.summary["run"]["views"]
        ]
        return f"<scenescore.Result: {'; '.join(parts)}>"

    def _repr_html_(self) -> str:
        from scenescore.report.terminal.summary import summary_text

        notes = "".join(f"<li>{escape(printable(note))}</li>" for note in self.summary["notes"])
        # The class keeps notebooks from reading a name between dollar signs as mathematics.
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f'<pre style="white-space: pre; overflow-x: auto">{escape(summary_text(self))}</pre>'
            f"{notes and f'<ul>{notes}</ul>'}</div>"
        )

    def _curves(self, name: str) -> "Dataset | None":
        if name not in self.tables:
            return None
        from scenescore.results.labelled import curve_dataset

        return curve_dataset(self.tables[name])

    def _layer(self, name: str) -> "GeoDataFrame | None":
        if name not in self.tables:
            return None
        from scenescore.results.labelled import layer

        return layer(self.tables[name])


def _headline(metrics: dict[str, Any], over_classes: bool) -> str:
    precision = "average_precision" if "average_precision" in metrics else "mean_average_precision"
    names = {
        path: metric_label(path, metrics).removeprefix("pixel ") for path in ("roc_auc", precision, "f1")
    }
    if over_classes:
        names = {path: f"{'mean' if path == precision else 'pooled'} {name}" for path, name in names.items()}
    values = {name: metric_value(metrics, path) for path, name in names.items()}
    shown = [f"{name} {value:.3f}" for name, value in values.items() if value is not None]
    return ", ".join(shown) or "with no building"
