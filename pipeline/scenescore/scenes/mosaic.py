"""The pieces of a pattern or a catalogue joined into one scene, or into one for each CRS."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from pathlib import PurePath

from scenescore.config.schema import SceneEntry
from scenescore.errors import InputError
from scenescore.io.raster.mosaic import by_crs, join_on, join_pieces
from scenescore.io.raster.raster import Raster
from scenescore.io.vector.vector import Vector
from scenescore.scenes.patterns import parse_pattern
from scenescore.scenes.scene import Scene, file_identity
from scenescore.scenes.seams import with_seams


def join_mosaics(entry: SceneEntry, scenes: Sequence[Scene], notes: list[str]) -> list[Scene]:
    """One mosaic for each set of tags."""
    pattern = parse_pattern(entry.prediction.path)
    mosaics = []
    for group in _grouped(scenes, lambda scene: tuple(sorted(scene.tags.items()))):
        first, label = group[0], pattern.fill(group[0].tags)
        pieces = [scene.prediction for scene in group if isinstance(scene.prediction, Raster)]
        if len(pieces) < len(group):
            fix = "remove `mosaic`, and merge the files into one or give each an `aoi` that overlaps no other"
            raise InputError(label, "`mosaic: true` joins rasters, and this prediction holds shapes", fix)
        name = "/".join(value for tag, value in first.tags.items() if tag not in entry.tags)
        scene_id = "/".join(filter(None, (entry.id, name))) or PurePath(pattern.folder).name or "mosaic"
        zones = {
            crs: _joined([group[at] for at in members], [pieces[at] for at in members], label, notes)
            for crs, members in by_crs(pieces).items()
        }
        mosaics += as_mosaic(scene_id, zones, notes)
    return mosaics


def as_mosaic(scene_id: str, zones: dict[str, Scene], notes: list[str]) -> list[Scene]:
    """Name a mosaic's scenes, which come by the name of their CRS, and divide the land among them."""
    if len(zones) == 1:
        return [replace(zone, id=scene_id) for zone in zones.values()]
    notes.append(f"{scene_id}: its files have {len(zones)} CRSs, so it is scored as a scene for each")
    return with_seams([replace(zone, id=f"{scene_id}/{crs}") for crs, zone in zones.items()])


def _joined(group: Sequence[Scene], pieces: Sequence[Raster], label: str, notes: list[str]) -> Scene:
    prediction = join_pieces(pieces, label)
    truth, aoi, ignore = (_whole(group, role, prediction) for role in ("truth", "aoi", "ignore"))
    image = _whole_image(group, notes)
    return replace(
        group[0],
        prediction=prediction,
        truth=truth,
        grid=prediction.grid,
        image=image,
        aoi=aoi,
        ignore=ignore,
    )


def _whole(pieces: Sequence[Scene], role: str, prediction: Raster) -> Raster | Vector | None:
    """The file that the pieces share in this role, or a mosaic of their own masks."""
    files: list[Raster | Vector | None] = [getattr(piece, role) for piece in pieces]
    first = files[0]
    if len({(file_identity(file), file.image if isinstance(file, Vector) else None) for file in files}) == 1:
        if not isinstance(first, Raster):
            return first
        if not first.mosaic:
            return first.on(prediction.grid)
    masks = [file for file in files if isinstance(file, Raster)]
    if len(masks) == len(files):
        return join_on(masks, prediction.grid, masks[0].source.path)
    cause = f"the pieces of a `mosaic` each have their own `{role}`"
    raise InputError(prediction.source.path, cause, "give one file on the map for all of them")


def _whole_image(pieces: Sequence[Scene], notes: list[str]) -> Raster | None:
    images = list({piece.image.source.path: piece.image for piece in pieces if piece.image}.values())
    if len(images) < 2:
        return images[0] if images else None
    try:
        return join_pieces(images, images[0].source.path)
    except InputError as error:
        notes.append(f"no backdrop for a mosaic, since its images form none ({error.where} {error.cause})")
        return None


def _grouped(scenes: Iterable[Scene], key: Callable[[Scene], Hashable]) -> list[list[Scene]]:
    groups = defaultdict(list)
    for scene in scenes:
        groups[key(scene)].append(scene)
    return list(groups.values())
