"""Reading the cells of a stratified sample."""

from collections import Counter

import numpy as np

from scenescore.config.schema import Sample
from scenescore.errors import raise_all
from scenescore.geometry.measure import areas_km2, measure
from scenescore.io.vector import native_georef
from scenescore.io.vector.columns import as_text, objects
from scenescore.scenes.regions import RegionMap, level_files, read_whole
from scenescore.scenes.scene import SampleCells
from scenescore.scenes.validate.sample_design import area_notes, count_notes, shape_errors, size_errors


def read_sample(sample: Sample) -> tuple[SampleCells, list[str]]:
    """The config's sample, and notes on it."""
    (file,) = level_files("sample", sample)
    features, strata = read_whole(file)
    # A column's 1.0 is read as "1", and so is the key that names it.
    sizes = dict(zip(as_text(objects(sample.sizes)), sample.sizes.values(), strict=True))
    raise_all([*size_errors(sample, Counter(strata), sizes), *shape_errors(sample.path, features)])
    ids, georef = features.ids.tolist(), native_georef(file)
    cells = RegionMap(
        file, tuple(("cell", str(cell)) for cell in ids), {cell: (at,) for at, cell in enumerate(ids)}
    )
    names, stratum = np.unique(strata, return_inverse=True)
    areas = areas_km2(features.shapes, georef) if georef.crs else None
    found = SampleCells(cells, features.ids, stratum, np.array([sizes[name] for name in strata]), areas)
    any_areas = measure(features.shapes).area if areas is None else areas
    return found, [*area_notes(names.tolist(), stratum, any_areas), *count_notes(Counter(strata), sizes)]
