"""A reviewer's verdicts on errors, kept in the run folder as a log that is only ever added to."""

import errno
import os
import threading
from contextlib import suppress
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np

from scenescore.browse.index import ObjectIndex, text_hash
from scenescore.browse.layout import MapLayout
from scenescore.browse.query import Verdict
from scenescore.errors import InputError
from scenescore.geometry.rtree import intersecting_pairs

MARKS = "marks.jsonl"
_FULL = errno.ENOSPC, errno.EDQUOT
# A share of an outline's size, and at least a length on the map. Reprojection moves it less, an edit more.
_SAME_PLACE, _LEAST_SLACK = 1e-3, 0.01
Identity = tuple[int, str]  # a key of the index, and the digest of an outline


class Mark(msgspec.Struct):
    """A line of the log. It belongs to the objects that have its scene, its key and its outline.

    Those differ once the run stores another CRS, and then its properties and geometry find the object.
    """

    scene: str
    only_scene: bool  # whether that was the run's one scene, and on the map
    key: Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{16}$")]  # the index's, without the scene's part
    outline: str  # a digest
    verdict: Verdict | None  # None takes an earlier one back
    random: bool  # whether it was made in the random order
    properties: dict[str, Any]
    geometry: dict[str, Any]


class Marks:
    """Every use reads what the log has gained, so several people can review one run."""

    def __init__(self, folder: Path, index: ObjectIndex, layout: MapLayout) -> None:
        self._file, self._index, self._layout = folder / MARKS, index, layout
        self._lock, self._bytes_read = threading.Lock(), 0
        self._latest: dict[Identity, Mark] = {}
        self._rows: dict[Identity, list[int]] = {}
        self._last_line = b""  # that was read
        # A scene is named after its prediction by default, and another model's file is of the same land.
        self._only_scene = index.objects.scene_ids[0] if layout.on_map.tolist() == [True] else None
        self.damaged = 0  # lines

    def any(self) -> bool:
        """Whether any mark stands, even on an object that the run no longer has."""
        return bool(self._standing())

    def by_row(self) -> dict[int, Mark]:
        return {row: mark for mark, rows in self._standing() for row in rows}

    def add(self, row: int, verdict: Verdict | None, random: bool, properties: dict[str, Any]) -> None:
        """The mark is on the disk when this returns. A changed one keeps its place in the random sample."""
        import shapely

        [outline], scene = self._index.geometries(np.array([row])), int(self._index.scene[row])
        exported = shapely.transform(outline, partial(self._layout.exported, scene=scene))
        geometry = msgspec.json.decode(shapely.to_geojson(shapely.orient_polygons(exported)))
        earlier = self.by_row().get(row)
        random = random or bool(earlier and earlier.random)
        name, ((key, digest),) = self._index.objects.scene_ids[scene], self._identities(np.array([row]))
        identity = name, self._only_scene is not None, f"{key ^ int(text_hash(name)):016x}", digest
        mark = Mark(*identity, verdict, random, properties, geometry)
        try:
            with self._lock, self._file.open("ab") as log:
                # A line that a crash cut short must not swallow this one.
                log.write(b"\n" * (log.tell() > self._bytes_read) + msgspec.json.encode(mark) + b"\n")
                log.flush()
                os.fsync(log.fileno())
        except OSError as error:
            cause = f"the mark can't be saved: {error.strerror}"
            fix = (
                "free some space"
                if error.errno in _FULL
                else "copy the run to a folder of yours, and browse that"
            )
            raise InputError(self._file, cause, fix) from None

    def geojson(self, is_error: np.ndarray) -> dict[str, Any]:
        """Every mark. `current` says whether its object is an error of the run as it is now."""
        features = [
            {
                "type": "Feature",
                "properties": {
                    "verdict": mark.verdict,
                    **mark.properties,
                    "random_order": mark.random,
                    "current": bool(is_error[rows].any()),
                },
                "geometry": mark.geometry,
            }
            for mark, rows in self._standing()
        ]
        return {"type": "FeatureCollection", "features": features}

    def _standing(self) -> list[tuple[Mark, list[int]]]:
        with self._lock:
            self._catch_up()
            return [(mark, self._rows[identity]) for identity, mark in self._latest.items() if mark.verdict]

    def _catch_up(self) -> None:
        if not (marks := self._new_marks()):
            return
        identities = [(int(mark.key, 16) ^ int(text_hash(self._scene(mark))), mark.outline) for mark in marks]
        self._find(set(identities) - self._rows.keys())
        strays = {at: mark for at, mark in enumerate(marks) if not self._rows[identities[at]]}
        if moved := self._at_same_place(strays):
            rows = np.unique(list(moved.values()))
            of_row = dict(zip(rows.tolist(), self._identities(rows), strict=True))
            identities = [of_row[moved[at]] if at in moved else old for at, old in enumerate(identities)]
            self._find(set(identities) - self._rows.keys())
        self._latest.update(zip(identities, marks, strict=True))

    def _new_marks(self) -> list[Mark]:
        """The log is read from its start if it was deleted or replaced meanwhile."""
        try:
            with self._file.open("rb") as log:
                log.seek(self._bytes_read - len(self._last_line))
                if log.read(len(self._last_line)) != self._last_line:
                    self._forget()
                    log.seek(0)
                *lines, unfinished = (text := log.read()).split(b"\n")
        except FileNotFoundError:
            self._forget()
            return []
        except OSError as error:
            raise InputError(self._file, f"it can't be read: {error.strerror}", "allow that") from None
        self._bytes_read += len(text) - len(unfinished)
        self._last_line = lines[-1] + b"\n" if lines else self._last_line
        marks = []
        for line in filter(bytes.strip, [*lines, unfinished]):
            try:
                marks.append(msgspec.json.decode(line, type=Mark))
            except (msgspec.DecodeError, UnicodeDecodeError):
                self.damaged += line is not unfinished
        return marks

    def _forget(self) -> None:
        self._bytes_read, self._last_line, self._latest, self.damaged = 0, b"", {}, 0

    def _scene(self, mark: Mark) -> str:
        return (mark.only_scene and self._only_scene) or mark.scene

    def _find(self, identities: set[Identity]) -> None:
        if not identities:
            return
        keys = np.array([key for key, _ in identities], np.uint64)
        # The keys' last bits rule out nearly every row at a glance.
        rows = np.flatnonzero(np.isin(self._index.key.astype(np.uint16), keys.astype(np.uint16)))
        rows = rows[np.isin(self._index.key[rows], keys, kind="sort")]  # NumPy 2.0 overflows otherwise
        found: dict[Identity, list[int]] = {identity: [] for identity in identities}
        for row, identity in zip(rows.tolist(), self._identities(rows), strict=True):
            found.get(identity, []).append(row)
        self._rows |= found

    def _at_same_place(self, marks: dict[int, Mark]) -> dict[int, int]:
        """For each mark that has one, the row with its scene, role, class, score and place on Earth."""
        import shapely

        index, layout, numbers = self._index, self._layout, self._index.objects.scene_numbers
        wanted = []
        for at, mark in marks.items():
            scene = numbers.get(self._scene(mark))
            outline = shapely.from_geojson(msgspec.json.encode(mark.geometry), on_invalid="ignore")
            if scene is not None and layout.on_earth(scene) and outline and not outline.is_empty:
                with suppress(InputError):  # it was marked when its scene was in pixels
                    stored = shapely.transform(outline, partial(layout.imported, scene=scene))
                    corners = layout.place(np.reshape(stored.bounds, (2, 2)), scene)
                    wanted.append((at, scene, stored, corners.mean(axis=0), np.ptp(corners, axis=0).max()))
        if not wanted:
            return {}
        slack = np.array([[max(size * _SAME_PLACE, _LEAST_SLACK)] for *_, size in wanted])
        middles = np.array([middle for *_, middle, _ in wanted])
        boxes, found = np.nan_to_num(np.hstack([middles - slack, middles + slack])), {}
        for span in index.spans():
            points = np.nan_to_num(np.column_stack([index.x[span], index.y[span]] * 2))
            for row, which in zip(*intersecting_pairs(points, boxes), strict=True):
                (at, scene, stored, *_), row = wanted[which], int(row) + span.start
                facts = index.values(row, "role", "class", "score")
                if index.scene[row] == scene and facts.items() <= marks[at].properties.items():
                    pair = stored, index.geometries(np.array([row]))[0]
                    placed = (shapely.transform(shape, partial(layout.place, scene=scene)) for shape in pair)
                    if shapely.hausdorff_distance(*placed) <= slack[which, 0]:
                        found[at] = row
        return found

    def _identities(self, rows: np.ndarray) -> list[Identity]:
        """Neither the vertex at which a ring starts nor its direction changes an outline's digest."""
        import shapely

        outlines = shapely.to_wkb(shapely.normalize(self._index.geometries(rows)), byte_order=1)
        keys = self._index.key[rows].tolist()
        return [(key, sha256(wkb).hexdigest()[:32]) for key, wkb in zip(keys, outlines, strict=True)]
