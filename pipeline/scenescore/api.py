"""The public functions. Each imports the modules that only it needs when it is called."""

import os
import time
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

# Importing numba from deep inside other imports makes CPython resize its frame stack for 0.1 s.
import numba  # noqa: F401

from scenescore.config.arguments import one_scene_config, one_source
from scenescore.config.loading import default_output, load_config, origin_of
from scenescore.config.schema import Config
from scenescore.errors import InputError
from scenescore.result import Result
from scenescore.results.run_data import RunData
from scenescore.results.stored import read_run
from scenescore.stages.run import run_stages
from scenescore.stages.write import Destination

if TYPE_CHECKING:
    import geopandas
    import xarray

    from scenescore.results.tuning import Tuning


def run(
    config: str | os.PathLike | Mapping[str, Any] | Config,
    *,
    output: str | os.PathLike | None = None,
    settings: Sequence[str] = (),
    fresh: bool = False,
    overwrite: bool = False,
    progress: bool = False,
) -> Result:
    """Score the scenes of a config, and write its run folder.

    Parameters
    ----------
    config : path, mapping or Config
        A YAML file, or the same keys in memory.
    output : path, optional
        The run folder, in place of the config's `output`.
    settings : sequence of str
        Overrides of the form ``key.path=value``.
    fresh : bool
        Drop the checkpoints of a run that was cut short, instead of resuming from them.
    overwrite : bool
        Replace files in the folder that an earlier run of this config didn't write.
    progress : bool
        Show progress bars on standard error.

    Returns
    -------
    Result
        A failed `require` line raises nothing: see `Result.passed`.

    Raises
    ------
    InputError
        If the config or an input is wrong, or can be read in two ways.

    Examples
    --------
    >>> config = {"scenes": [{"prediction": "scores.tif", "truth": "buildings.gpkg"}]}
    >>> result = scenescore.run(config, output="runs/strict", settings=["pixel.thresholds=[0.7]"])
    >>> result.summary["overall"]["pixel"]["at"][0]["recall"]
    0.5
    """
    started = time.perf_counter()
    loaded = load_config(config, settings)
    file = config if isinstance(config, str | os.PathLike) else None
    is_default = not output and loaded.output == default_output(loaded, file)
    loaded = loaded.model_copy(update={"output": os.path.abspath(output)}) if output else loaded
    destination = Destination(origin_of(loaded, file), overwrite, is_default)
    return _as_result(run_stages(loaded, destination, started, fresh, progress))


def evaluate(
    prediction: Any,
    truth: Any = None,
    *,
    image: Any = None,
    aoi: Any = None,
    ignore: Any = None,
    background: bool = False,
    id: str | None = None,
    mosaic: bool | None = None,
    include: Sequence[str] | str | os.PathLike | None = None,
    exclude: Sequence[str] | str | os.PathLike | None = None,
    tags: Mapping[str, str] | None = None,
    output: str | os.PathLike | None = None,
    overwrite: bool = False,
    progress: bool = False,
    **config: Any,
) -> Result:
    """Score a prediction against its truth. For batches of chips, use `Accumulator`.

    Parameters
    ----------
    prediction, truth : path, ndarray, DataArray, GeoDataFrame or dict
        A dict has the input as `path` or `data`, beside keys such as `scale`. A Dask-backed array is read a
        tile at a time.
    image, aoi, ignore : optional
        The imagery, the area to score and the area to leave out, in the same forms.
    background : bool
        The scene has no building, and so needs no `truth`.
    id, mosaic, include, exclude, tags : optional
        As in an entry of a config's `scenes`.
    output : path, optional
        A run folder to write. Without it nothing is written.
    overwrite, progress : bool
        As in `run`.
    **config
        Any other key of a config, such as ``pixel={"thresholds": [0.3]}``.

    Returns
    -------
    Result

    Raises
    ------
    InputError
        If an input or a key is wrong, or an input can be read in two ways.

    Examples
    --------
    >>> import numpy as np
    >>> scores = np.array([[0.9, 0.6], [0.7, 0.1]])
    >>> truth = np.array([[1, 1], [0, 0]])
    >>> scenescore.evaluate(scores, truth).summary["overall"]["pixel"]["roc_auc"]
    0.75
    """
    started = time.perf_counter()
    inputs = {"prediction": prediction, "truth": truth, "image": image, "aoi": aoi, "ignore": ignore}
    scene = {"id": id, **inputs, "background": background or None, "mosaic": mosaic, "tags": tags}
    scene |= {"include": include, "exclude": exclude}
    loaded = one_scene_config(scene, {**config, "output": output})
    destination = Destination(origin_of(loaded, None), overwrite) if output else None
    try:
        return _as_result(run_stages(loaded, destination, started, progress=progress))
    except InputError as error:
        from scenescore.scenes.validate.stacked_chips import refuse_batch

        refuse_batch(loaded, error)
        raise


def tune(
    config: str | os.PathLike | Mapping[str, Any] | Config,
    *,
    settings: Sequence[str] = (),
    thresholds: Sequence[float] = (),
    progress: bool = False,
) -> "Tuning":
    """Find the threshold, least area and least score with the best object F1. Nothing is written.

    Parameters
    ----------
    config, settings, progress
        As in `run`. The scenes should be a validation set, and not the test set.
    thresholds : sequence of float
        Values of `object.threshold` to try beside the config's. By default 11 span the scores.

    Returns
    -------
    dict
        `settings` has the lines to hand to `run`. `best` and `current` hold the three keys with their counts
        and rates, and `by_threshold` the best at each threshold. `at_edge` says that a better threshold may
        lie beyond those that were tried.

    Raises
    ------
    InputError
        If the config or an input is wrong, or no scene has a building.

    Examples
    --------
    >>> config = {"scenes": [{"prediction": "scores.tif", "truth": "buildings.gpkg"}]}
    >>> tuned = scenescore.tune(config)
    >>> result = scenescore.run(config, output="runs/tuned", settings=tuned["settings"])
    >>> result.summary["overall"]["object"]["at"][0]["f1"] == tuned["best"]["f1"]
    True
    """
    from scenescore.stages.tune import tune_stages

    return tune_stages(load_config(config, settings), list(thresholds), progress)


def load(run_folder: str | os.PathLike) -> Result:
    """Open a stored run, of this version or any earlier one. Its files are not changed.

    Parameters
    ----------
    run_folder : path

    Returns
    -------
    Result

    Raises
    ------
    InputError
        If the folder holds no finished run, or one of a later version.

    Examples
    --------
    >>> list(scenescore.load("runs/first").summary["scenes"])
    ['scores']
    """
    return _as_result(read_run(run_folder))


def compare(
    runs: Sequence[str | os.PathLike | Result],
    output: str | os.PathLike | None = None,
    *,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Compare runs on the same truth, pair by pair.

    Parameters
    ----------
    runs : sequence of paths or Results
        Two or more runs.
    output : path, optional
        A folder for the comparison. Without it nothing is written.
    overwrite : bool
        Replace files in `output` that an earlier comparison didn't write.

    Returns
    -------
    dict
        What comparison.json holds.

    Raises
    ------
    InputError
        If the runs' truths or rules differ, so that their metrics can't be compared.

    Examples
    --------
    >>> second = scenescore.evaluate("scores.tif", "buildings.gpkg", output="runs/second")
    >>> len(scenescore.compare(["runs/first", second])["pairs"])
    1
    """
    from scenescore.stages.compare import run_comparison

    return run_comparison(runs, output, overwrite)


def export_runs(
    runs: Sequence[str | os.PathLike | Result] | str | os.PathLike | Result,
    output: str | os.PathLike,
    *,
    rows: Sequence[str] = (),
    columns: Sequence[str] = (),
    attributes: Sequence[str] = (),
    digits: int = 3,
    overwrite: bool = False,
) -> None:
    """Write a table with a row for each run, or for each class, group and scene of one.

    Parameters
    ----------
    runs : path, Result, or a sequence of them
    output : path
        A file whose ending gives the format: .csv, .md, .tex, or .gpkg for layers of regions,
        objects and tiles.
    rows : sequence of str, optional
        Any of "overall", "class", "group", "scene" and the tags, or single rows such as "scene=harbour".
    columns : sequence of str, optional
        Metrics as `Result.metrics` names them, where ``*`` matches any text. By default a CSV has them all.
    attributes : sequence of str, optional
        Columns of the truth's and the prediction's files, to add to a GeoPackage's objects.
    digits : int
        The decimals in Markdown and LaTeX.
    overwrite : bool
        Replace `output` if it exists.

    Warns
    -----
    UserWarning
        If the runs' truths or rules differ. The table then says so too.

    Examples
    --------
    >>> from pathlib import Path
    >>> scenescore.export_runs("runs/first", "table.md", rows=["overall"], columns=["object/f1"])
    >>> Path("table.md").read_text().splitlines()[2]
    '| first |     0.800 |'
    """
    from scenescore.stages.export import write_export

    runs = [runs] if isinstance(runs, str | os.PathLike | Result) else list(runs)
    if notes := write_export(runs, Path(output), rows, columns, attributes, digits, overwrite):
        warnings.warn(". ".join(notes), stacklevel=2)


def rasterize(
    footprints: Any, like: Any, *, all_touched: bool = False, min_cover: float | None = None
) -> "xarray.DataArray":
    """Burn footprints onto a raster's grid, exactly as the pixel view does.

    Parameters
    ----------
    footprints, like
        The shapes, and the raster whose grid to use, in any form that `evaluate` takes.
    all_touched : bool
        Burn every pixel that a footprint touches, not only those whose centre it holds.
    min_cover : float, optional
        Burn the pixels of which the footprints together cover at least this share.

    Returns
    -------
    xarray.DataArray
        A lazy mask of 0 and 1.

    Examples
    --------
    >>> mask = scenescore.rasterize("buildings.gpkg", like="scores.tif")
    >>> mask.shape, int(mask.sum())
    ((40, 40), 200)
    """
    from scenescore.export.lazy_mask import lazy_mask
    from scenescore.export.masks import burning_rule

    return lazy_mask(
        one_source("footprints", footprints), one_source("like", like), burning_rule(all_touched, min_cover)
    )


def negatives(
    run_folder: str | os.PathLike,
    output: str | os.PathLike,
    *,
    top: int = 100,
    size: int = 256,
    overwrite: bool = False,
) -> "geopandas.GeoDataFrame":
    """Cut chips that have false alarms and no building from a stored run's imagery, to train on.

    Parameters
    ----------
    run_folder : path
        A run whose scenes have an `image`.
    output : path
        A folder for the chips.
    top : int
        The most chips to write. The worst false alarms come first.
    size : int
        A chip's side, in the image's pixels.
    overwrite : bool
        Replace files in `output` that an earlier call didn't write.

    Returns
    -------
    geopandas.GeoDataFrame
        The index, with a row for each chip.

    Examples
    --------
    >>> len(scenescore.negatives("runs/first", "chips", top=1, size=8))
    1
    """
    import geopandas

    from scenescore.export.chips import INDEX
    from scenescore.stages.negatives import write_negatives

    write_negatives(run_folder, top, output, size, overwrite)
    return geopandas.read_file(os.path.join(output, INDEX))


def _as_result(run: RunData) -> Result:
    return Result(run.summary, run.tables, run.config, run.folder)
