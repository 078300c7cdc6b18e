"""Which objects count in each region. The run stores its regions' counts alone, so they are found again."""

from collections import defaultdict

import numpy as np

from scenescore.browse.index import ObjectIndex
from scenescore.config.loading import load_config
from scenescore.execution.memory import return_free_memory
from scenescore.geometry.grid import Georef
from scenescore.geometry.measure import measure
from scenescore.objects.matched import TP
from scenescore.objects.regions import holding
from scenescore.results.run_data import RunData
from scenescore.scenes.regions import read_regions


def region_rows(run: RunData, index: ObjectIndex) -> dict[tuple[str, str], np.ndarray]:
    """By level and name, the rows whose centroids lie there. A matched detection goes with its truth."""
    regions, georef = load_config(run.config).regions, Georef(index.objects.crs)
    assert regions is not None
    region_map, _ = read_regions(regions)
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
