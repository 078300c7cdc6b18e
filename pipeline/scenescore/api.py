"""The Python door."""

import os
import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

# First, since deep inside other imports it makes CPython grow and shrink its frame stack for 0.1 s.
import numba  # noqa: F401

from scenescore.config.arguments import one_scene_config, one_source
from scenescore.config.loading import default_output, load_config, origin_of
from scenescore.config.schema import Config
from scenescore.engine.pipeline import score_run
from scenescore.engine.scheduling import open_engine
from scenescore.outputs.result import Result
from scenescore.outputs.saving import run_into_folder
from scenescore.outputs.stored import read_result
from scenescore.outputs.summary import assemble

if TYPE_CHECKING:
    import geopandas
    import xarray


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

    `settings` are `key.path=value` overrides. `fresh` drops the checkpoints of a run that was cut short.
    """
    started = time.perf_counter()
    loaded = load_config(config, settings)
    file = config if isinstance(config, str | os.PathLike) else None
    is_default = not output and loaded.output == default_output(loaded, file)
    loaded = loaded.model_copy(update={"output": os.path.abspath(output)}) if output else loaded
    return run_into_folder(loaded, started, fresh, progress, overwrite, origin_of(loaded, file), is_default)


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
    tags: Mapping[str, str] | None = None,
    output: str | os.PathLike | None = None,
    overwrite: bool = False,
    progress: bool = False,
    **config: Any,
) -> Result:
    """Score a prediction against its truth. Nothing is written unless `output` names a run folder.

    Each input is a path, a NumPy array, a DataArray or a GeoDataFrame, or a dict that has one of them as
    `path` or `data` beside keys such as `scale`. Other keywords are a config's, such as
    `pixel={"thresholds": [0.3]}`. A Dask-backed array is read a tile at a time.
    """
    started = time.perf_counter()
    inputs = {"prediction": prediction, "truth": truth, "image": image, "aoi": aoi, "ignore": ignore}
    scene = {"id": id, **inputs, "background": background or None, "mosaic": mosaic, "tags": tags}
    loaded = one_scene_config(scene, {**config, "output": output})
    if output:
        return run_into_folder(loaded, started, False, progress, overwrite, origin_of(loaded, None))
    with open_engine(loaded.cluster, progress=progress) as engine:
        return assemble(loaded, score_run(loaded, engine), started)


def load(run_folder: str | os.PathLike) -> Result:
    """Open a stored run."""
    return read_result(run_folder)


def compare(
    runs: Sequence[str | os.PathLike | Result],
    output: str | os.PathLike | None = None,
    *,
    overwrite: bool = False,
) -> dict:
    """Compare runs on the same truth, pair by pair. Nothing is written unless `output` names a folder."""
    from scenescore.outputs.comparison import compare_runs

    return compare_runs(runs, output, overwrite)


def rasterize(footprints: Any, like: Any, *, all_touched: bool = False) -> "xarray.DataArray":
    """Footprints as a lazy mask of 0 and 1 on the grid of `like`, burned as the pixel view burns them.

    Both take the forms that `evaluate` does.
    """
    from scenescore.outputs.lazy_mask import lazy_mask

    return lazy_mask(one_source("footprints", footprints), one_source("like", like), all_touched)


def negatives(
    run_folder: str | os.PathLike,
    output: str | os.PathLike,
    *,
    top: int = 100,
    size: int = 256,
    overwrite: bool = False,
) -> "geopandas.GeoDataFrame":
    """Cut chips with false alarms and no building from a stored run's imagery, and return their index."""
    import geopandas

    from scenescore.outputs.negatives import INDEX, write_negatives

    write_negatives(run_folder, top, output, size, overwrite)
    return geopandas.read_file(os.path.join(output, INDEX))
