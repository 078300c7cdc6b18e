"""A reviewer's verdicts on errors, kept in the run folder as a log that is only ever added to."""

import os
import threading
from hashlib import sha256
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np

from scenescore.browse.index import ObjectIndex, text_hash
from scenescore.browse.query import Verdict
from scenescore.browse.sheet import Sheet
from scenescore.errors import InputError
from scenescore.geometry.geos import to_geos

MARKS = "marks.jsonl"
Identity = tuple[int, str]  # a key of the index, and the digest of an outline


class Mark(msgspec.Struct):
    """A line of the log. It belongs to the objects that have its scene, its key and its outline."""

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

    def __init__(self, folder: Path, index: ObjectIndex, sheet: Sheet) -> None:
        self._file, self._index, self._sheet = folder / MARKS, index, sheet
        self._lock, self._bytes_read = threading.Lock(), 0
        self._latest: dict[Identity, Mark] = {}
        self._rows: dict[Identity, list[int]] = {}
        # A scene is named after its prediction by default, and another model's file is of the same ground.
        self._only_scene = index.objects.scene_ids[0] if sheet.on_map.tolist() == [True] else None
        self.damaged = 0  # lines

    def any(self) -> bool:
        """Even on objects that the run no longer has."""
        return bool(self._standing())

    def by_row(self) -> dict[int, Mark]:
        return {row: mark for mark, rows in self._standing() for row in rows}

    def add(self, row: int, verdict: Verdict | None, random: bool, properties: dict[str, Any]) -> None:
        """The mark is on the disk when this returns. A changed one keeps its place in the random sample."""
        import shapely

        outline, scene = self._index.outlines(np.array([row])), int(self._index.scene[row])
        exported = to_geos(outline.with_xy(self._sheet.exported(outline.xy, scene)))[0]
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
            raise InputError(self._file, cause, "free some space, or browse a copy of the run") from None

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
        try:
            with self._file.open("rb") as log:
                log.seek(self._bytes_read)
                *lines, unfinished = (text := log.read()).split(b"\n")
        except FileNotFoundError:
            self._bytes_read, self._latest = 0, {}
            return
        except OSError as error:
            raise InputError(self._file, f"it can't be read: {error.strerror}", "allow that") from None
        self._bytes_read += len(text) - len(unfinished)
        for line in filter(bytes.strip, [*lines, unfinished]):
            try:
                mark = msgspec.json.decode(line, type=Mark)
                scene = (mark.only_scene and self._only_scene) or mark.scene
                self._latest[int(mark.key, 16) ^ int(text_hash(scene)), mark.outline] = mark
            except ValueError:
                self.damaged += line is not unfinished
        if new := self._latest.keys() - self._rows.keys():
            keys = np.array([key for key, _ in new], np.uint64)
            # The keys' last bits rule out nearly every row at a glance.
            rows = np.flatnonzero(np.isin(self._index.key.astype(np.uint16), keys.astype(np.uint16)))
            rows = rows[np.isin(self._index.key[rows], keys)]
            found: dict[Identity, list[int]] = {identity: [] for identity in new}
            for row, identity in zip(rows.tolist(), self._identities(rows), strict=True):
                found.get(identity, []).append(row)
            self._rows |= found

    def _identities(self, rows: np.ndarray) -> list[Identity]:
        """Neither the vertex at which a ring starts nor its direction changes an outline's digest."""
        import shapely

        outlines = shapely.to_wkb(shapely.normalize(to_geos(self._index.outlines(rows))), byte_order=1)
        keys = self._index.key[rows].tolist()
        return [(key, sha256(wkb).hexdigest()[:32]) for key, wkb in zip(keys, outlines, strict=True)]
