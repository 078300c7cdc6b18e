"""The regions in which a stored run counted each object."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import count

import numpy as np
import pyarrow as pa

from scenescore.errors import listing
from scenescore.export.lookup import Lookup
from scenescore.geometry.geoparquet import table_crs
from scenescore.geometry.grid import Georef
from scenescore.geometry.measure import measure
from scenescore.geometry.polygons import concat_shapes
from scenescore.io.vector.arrow import binary_shapes
from scenescore.results.regions import Level
from scenescore.results.run_data import RunData

BETWEEN_NAMES = "; "  # of overlapping regions


class ObjectRegions:
    """An object is where its centroid is, but a matched detection is where its truth is.

    A match may lie in another batch, so every batch goes through `learn` before any goes through `columns`.
    """

    def __init__(self, run: RunData, levels: dict[str, Level], lookup: Lookup) -> None:
        self._run, self._levels, self._lookup = run, levels, lookup
        self._names = [(level, name) for level, regions in levels.items() for name in regions.names]
        shapes = concat_shapes([regions.shapes for regions in levels.values()])
        self._all = Level([name for _, name in self._names], shapes, next(iter(levels.values())).crs)
        self._georef = Georef(table_crs(run.tables.stored["objects"]))
        self._sets: dict[tuple[str, str], int] = defaultdict(count().__next__)
        self._truths = Counter[str]()

    def learn(self, batch: pa.Table) -> None:
        truths = batch.filter(_equals(batch, "role", "truth") & ~_equals(batch, "outcome", "ignored"))
        places = self._places(truths)
        self._truths.update(places)
        self._lookup.put(self._set_numbers(truths), truths["id"].to_pylist(), places)

    def columns(self, batch: pa.Table) -> list[pa.Array]:
        """For each level, the name of each row's region."""
        is_truth = _equals(batch, "role", "truth")
        is_learnt = _equals(batch, "outcome", "tp") | _equals(batch, "outcome", "fn")
        learnt, places = batch.filter(is_learnt), np.full(len(batch), None, object)
        ids = np.where(
            is_truth[is_learnt], learnt["id"].to_numpy(), learnt["partner"].fill_null(0).to_numpy()
        )
        places[is_learnt] = self._lookup.get(self._set_numbers(learnt), ids.tolist())
        is_open = np.array([place is None for place in places], bool)
        places[is_open] = self._places(batch.filter(is_open))
        coded = pa.array(places, pa.string()).dictionary_encode()
        held = [list(self._regions(place)) for place in coded.dictionary.to_pylist()]
        names = (
            [BETWEEN_NAMES.join(name for of, name in regions if of == level) or None for regions in held]
            for level in self._levels
        )
        return [pa.array(column, pa.string()).take(coded.indices) for column in names]

    def notes(self) -> list[str]:
        """Regions whose rows don't add up to their metrics. The run placed them in each scene's own CRS."""
        found = Counter[tuple[str, str]]()
        for place, truths in self._truths.items():
            found.update(dict.fromkeys(self._regions(place), truths))
        groups = self._run.summary["groups"]
        differing = [
            name
            for level, name in self._names
            if (metrics := groups[level][name]["object"]) and metrics["truths"] != found[level, name]
        ]
        text = "Some objects lie so near a border that the layer has them in another region than the metrics"
        return [f"{text}: {listing(differing)}"] if differing else []

    def _regions(self, place: str) -> Iterator[tuple[str, str]]:
        return (self._names[int(number)] for number in place.split())

    def _set_numbers(self, batch: pa.Table) -> list[int]:
        pairs = zip(batch["scene"].to_pylist(), batch["class"].to_pylist(), strict=True)
        return [self._sets[pair] for pair in pairs]

    def _places(self, batch: pa.Table) -> list[str]:
        """For each row, the numbers of the regions that hold its centroid, as one text."""
        places = np.full(len(batch), "", object)
        shapes = binary_shapes("objects.parquet", batch["geometry"].combine_chunks(), np.arange(len(batch)))
        held = self._all.holding(measure(shapes).centroid, self._georef)
        order = np.lexsort((held.sets, held.rows))
        words = np.array([f"{number} " for number in range(len(self._names))], object)
        np.add.at(places, held.rows[order], words[held.sets[order]])
        return places.tolist()


def _equals(batch: pa.Table, column: str, text: str) -> np.ndarray:
    return batch[column].cast(pa.string()).to_numpy() == text
