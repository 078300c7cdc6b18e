"""Scenes that share a file: what would count twice or not at all, and pieces that make one mosaic."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence, Set
from dataclasses import replace
from pathlib import PurePath

from scenescore.config.schema import SceneEntry
from scenescore.errors import InputError, listing
from scenescore.inputs.coverage import area_of, far_apart, first_overlap, grid_area, misses, stored_area
from scenescore.inputs.headers import Headers
from scenescore.inputs.patterns import parse_pattern
from scenescore.inputs.rasters import Raster
from scenescore.inputs.rasters.mosaic import join_pieces
from scenescore.inputs.scene import Scene, Vector


def entry_faults(entry: SceneEntry, scenes: Sequence[Scene], headers: Headers) -> Iterator[InputError]:
    """Ground that the scenes of one entry would count twice."""
    for group in _sharing(scenes, "prediction"):
        prediction = group[0].prediction
        if prediction is None or len(group) == 1 or _each_has_own_ground(group):
            continue
        if isinstance(prediction, Raster) or headers.of_vector("prediction", prediction.source).count:
            cause = f"is the prediction of {len(group):,} scenes ({_ids(group)}), and would count in each"
            fix = (
                "give each scene its own prediction, with `{id}` in the path or `scene_column`, "
                "or say where each lies with an `aoi` pattern (or, for shapes, an `image` pattern)"
            )
            yield InputError(prediction.source.path, cause, fix)
    if entry.mosaic is not None:
        return
    for group in _sharing(scenes, "truth"):
        # One scene for each file that gives a grid: those that share it are told apart by their `aoi`.
        placed = list({giver: one for one in group if (giver := _identity(_grid_giver(one)))}.values())
        if len(placed) > 1 and (overlap := first_overlap([scene.grid for scene in placed if scene.grid])):
            one, other, share = overlap
            yield InputError(
                parse_pattern(entry.prediction.path).fill({}),
                f"{placed[one].id} and {placed[other].id} share their truth and overlap by {share:.1%}",
                "set `mosaic: true` if they are pieces of one scene, so that each pixel counts once, "
                "or `mosaic: false` to score them apart, as for several dates of one place",
            )


def _grid_giver(scene: Scene) -> Raster | None:
    return scene.prediction if isinstance(scene.prediction, Raster) else scene.image


def _each_has_own_ground(scenes: Sequence[Scene]) -> bool:
    def ground(scene: Scene) -> Hashable:
        truth = scene.truth if isinstance(scene.truth, Raster) else None
        image = scene.image if isinstance(scene.prediction, Vector) else None
        return _identity(scene.aoi), _identity(truth), _identity(image)

    return len(set(map(ground, scenes))) == len(scenes)


def run_faults(scenes: Sequence[Scene], headers: Headers, undecided: Set[str]) -> Iterator[InputError]:
    """Truth that can't be divided among its scenes, and files that lie elsewhere than their scenes.

    The `undecided` paths also belong to scenes that could not be placed, so they may lie on those.
    """
    for group in _sharing(scenes, "truth"):
        truth, prediction = group[0].truth, group[0].prediction
        assert truth is not None
        header = headers.of_vector("truth", truth.source) if isinstance(truth, Vector) else None
        if header and (header.in_pixels or not header.count):
            continue
        unplaced = [one for one in group if not (_grid_giver(one) or one.aoi)]
        if unplaced and len(group) > 1:
            cause = (
                f"is the truth of {len(group):,} scenes, and nothing says which part is for {_ids(unplaced)}"
            )
            yield InputError(truth.source.path, cause, "give each of those scenes an `image` or an `aoi`")
        elif unplaced and header and isinstance(truth, Vector) and isinstance(prediction, Vector):
            detections = area_of(prediction, headers.of_vector("prediction", prediction.source))
            if detections and truth.scene is None and (fault := far_apart(truth, header, detections)):
                yield fault
    for role in ("truth", "aoi"):
        for group in _sharing(scenes, role):
            if getattr(group[0], role).source.path not in undecided:
                yield from _missing_its_scenes(role, group, headers)


def _missing_its_scenes(role: str, scenes: Sequence[Scene], headers: Headers) -> Iterator[InputError]:
    file: Raster | Vector = getattr(scenes[0], role)
    grids = [scene.grid for scene in scenes if scene.grid]
    if len(grids) < len(scenes) or (isinstance(file, Vector) and file.scene is not None):
        return
    if isinstance(file, Vector):
        area = area_of(file, headers.of_vector(role, file.source))
    elif file.stored_grid is None:
        return
    else:
        area = stored_area(file)
    if area and not any(grid_area(grid).meets(area) for grid in grids):
        yield misses(role, file.source.path, area, scenes)


def join_mosaics(entry: SceneEntry, scenes: Sequence[Scene], notes: list[str]) -> list[Scene]:
    """One scene for each set of tags."""
    pattern = parse_pattern(entry.prediction.path)
    mosaics = []
    for group in _grouped(scenes, lambda scene: tuple(sorted(scene.tags.items()))):
        first, label = group[0], pattern.fill(group[0].tags)
        pieces = [scene.prediction for scene in group if isinstance(scene.prediction, Raster)]
        if len(pieces) < len(group):
            fix = "merge the shapes into one file first, or set `mosaic: false`"
            raise InputError(label, "`mosaic: true` joins rasters, and this prediction holds shapes", fix)
        prediction = join_pieces(pieces, label)
        truth, aoi, ignore = (_whole(group, role, prediction) for role in ("truth", "aoi", "ignore"))
        name = "/".join(value for tag, value in first.tags.items() if tag not in entry.tags)
        scene_id = "/".join(filter(None, (entry.id, name))) or PurePath(pattern.folder).name or "mosaic"
        image = _whole_image(group, scene_id, notes)
        mosaics.append(
            Scene(scene_id, first.entry, prediction, truth, prediction.grid, image, aoi, ignore, first.tags)
        )
    return mosaics


def _whole(pieces: Sequence[Scene], role: str, prediction: Raster) -> Raster | Vector | None:
    """The file that the pieces share in this role, or a mosaic of their own masks."""
    files: list[Raster | Vector | None] = [getattr(piece, role) for piece in pieces]
    first = files[0]
    if len({(_identity(file), file.image if isinstance(file, Vector) else None) for file in files}) == 1:
        return first.on(prediction.grid) if isinstance(first, Raster) else first
    masks = [
        replace(file, grid=file.stored_grid or file.grid, stored_grid=None)
        for file in files
        if isinstance(file, Raster)
    ]
    if len(masks) == len(files):
        return join_pieces(masks, masks[0].source.path).on(prediction.grid)
    cause = f"the pieces of a `mosaic` each have their own `{role}`"
    raise InputError(
        prediction.source.path, cause, "give one file on the map for all, or set `mosaic: false`"
    )


def _whole_image(pieces: Sequence[Scene], scene_id: str, notes: list[str]) -> Raster | None:
    images = list({piece.image.source.path: piece.image for piece in pieces if piece.image}.values())
    if len(images) < 2:
        return images[0] if images else None
    try:
        return join_pieces(images, images[0].source.path)
    except InputError as error:
        notes.append(
            f"{scene_id}: no backdrop, since the images form no mosaic ({error.where} {error.cause})"
        )
        return None


def _identity(file: Raster | Vector | None) -> Hashable:
    if file is None:
        return None
    source = file.source
    scene = file.scene if isinstance(file, Vector) else None
    return source.path, source.data, source.layer, source.where, scene


def _sharing(scenes: Iterable[Scene], role: str) -> list[list[Scene]]:
    """The scenes that have a file in this role, grouped by that file."""
    having = (scene for scene in scenes if getattr(scene, role))
    return _grouped(having, lambda scene: _identity(getattr(scene, role)))


def _grouped(scenes: Iterable[Scene], key: Callable[[Scene], Hashable]) -> list[list[Scene]]:
    groups = defaultdict(list)
    for scene in scenes:
        groups[key(scene)].append(scene)
    return list(groups.values())


def _ids(scenes: Iterable[Scene]) -> str:
    return listing((scene.id for scene in scenes), 3)
