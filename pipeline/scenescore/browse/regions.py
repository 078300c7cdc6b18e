"""What lies in each region. The run stores only its regions' counts, so their file is read again."""

from collections import defaultdict

import numpy as np

from scenescore.browse.index import ObjectIndex
from scenescore.config.loading import load_config
from scenescore.errors import InputError
from scenescore.execution.memory import return_free_memory
from scenescore.geometry.grid import Georef
from scenescore.geometry.measure import measure
from scenescore.geometry.polygons import Bounds, Shapes
from scenescore.objects.matched import TP
from scenescore.objects.regions import holding
from scenescore.results.run_data import RunData
from scenescore.scenes.regions import RegionMap, read_regions


def stored_regions(run: RunData) -> RegionMap:
    regions = load_config(run.config).regions
    assert regions is not None
    return read_regions(regions)[0]


def changed_region(run: RunData, name: str | None) -> InputError:
    cause = f"`{name}` no longer holds what the run counted in it"
    return InputError(run.config["regions"]["path"], cause, "run the config again")


def region_outlines(
    regions: RegionMap, named: tuple[str, str], georef: Georef, bounds: Bounds | None
) -> Shapes:
    shapes, numbers = regions.near(georef, bounds)
    number = regions.names.index(named) if named in regions.names else -1
    return shapes.take(np.flatnonzero((numbers == number).any(axis=1)))


def region_rows(run: RunData, index: ObjectIndex) -> dict[tuple[str, str], np.ndarray]:
    """By level and name, the rows whose centroids lie there. A matched detection goes with its truth."""
    region_map, georef = stored_regions(run), Georef(index.objects.crs)
    found: dict[tuple[str, str], list[np.ndarray]] = defaultdict(list)
    for span in index.spans():
        rows = np.flatnonzero(index.is_truth[span] | (index.outcome[span] != TP)) + span.start
        points = measure(index.outlines(rows)).centroid
        has_place = np.isfinite(points).all(axis=1)
        rows, points = rows[has_place].astype(np.int32), points[has_place]
        if not len(rows):
            continue
        shapes, numbers = region_map.near(georef, (*points.min(axis=0), *points.max(axis=0)))
        held = holding(shapes, points, georef)
        for of_level in numbers[held.sets].T:
            order = np.argsort(of_level, kind="stable")
            present, starts = np.unique(of_level[order], return_index=True)
            for number, inside in zip(present, np.split(rows[held.rows[order]], starts[1:]), strict=False):
                found[region_map.names[number]] += inside, index.match[inside[index.outcome[inside] == TP]]
        return_free_memory()
    return {region: np.concatenate(parts) for region, parts in found.items()}
