"""Scenes that share a file: what would count twice or not at all, and pieces that make one mosaic."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence, Set
from dataclasses import replace
from itertools import chain
from operator import attrgetter
from pathlib import PurePath

from scenescore.config.schema import SceneEntry
from scenescore.errors import InputError, listing
from scenescore.inputs.coverage import Area, area_of, far_apart, first_overlap, grid_area, misses
from scenescore.inputs.headers import Headers
from scenescore.inputs.patterns import parse_pattern
from scenescore.inputs.rasters import Raster
from scenescore.inputs.rasters.mosaic import join_pieces
from scenescore.inputs.scene import Scene, Vector
from scenescore.inputs.vectors import VectorHeader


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
        if len(group) == 1:
            continue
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
    for role in ("truth", "aoi", "prediction", "ignore"):
        for users in _sharing(scenes, role, by_scene=False):
            file: Raster | Vector = getattr(users[0], role)
            header = headers.of_vector(role, file.source) if isinstance(file, Vector) else None
            if header and not header.count:
                continue
            in_pixels = bool(header and header.in_pixels)
            groups = _sharing(users, role)
            for group in groups if role == "truth" else ():
                if len(group) > 1 or not in_pixels:
                    yield from _undivided(getattr(group[0], role), header, group, headers)
            if file.source.path not in undecided:
                # The reference scorers keep an image whose only box is off it, so such a file is one whole.
                for group in [users] if in_pixels else groups:
                    yield from _missing_their_scenes(role, group, headers, role in ("prediction", "ignore"))
    if not undecided:  # some files' detections may all be off their scene, but not every file's
        yield from _missing_their_scenes("prediction", scenes, headers, any(scene.aoi for scene in scenes))
        yield from _filtered_to_nothing(scenes, headers)


def _filtered_to_nothing(scenes: Sequence[Scene], headers: Headers) -> Iterator[InputError]:
    """A condition that no footprint of any file meets is likelier misspelt than meant."""
    filtered: dict[str, list[tuple[str, VectorHeader]]] = defaultdict(list)
    for scene in scenes:
        if isinstance(truth := scene.truth, Vector) and truth.source.where:
            filtered[truth.source.where].append((truth.source.path, headers.of_vector("truth", truth.source)))
    for where, files in filtered.items():
        emptied = [path for path, header in files if header.rows]
        if emptied and not any(header.count for _, header in files):
            fix = "check its values and their letter case; a scene without buildings takes `background: true`"
            yield InputError(emptied[0], f"no feature of the truth meets `where: {where}`", fix)


def _undivided(
    truth: Raster | Vector, header: VectorHeader | None, scenes: Sequence[Scene], headers: Headers
) -> Iterator[InputError]:
    shared = f"is the truth of {len(scenes):,} scenes"
    if header and header.in_pixels:
        pictures = {one.truth.image for one in scenes if isinstance(one.truth, Vector)}
        names = {one.prediction.scene for one in scenes if isinstance(one.prediction, Vector)} - {None}
        if len(pictures) > 1 or len(names) > 1:
            cause = f"{shared} ({_ids(scenes)}), but is in the pixels of one image"
            fix = "give each scene its own annotation, or give them all the `image` that was annotated"
            yield InputError(truth.source.path, cause, fix)
    elif unplaced := [one for one in scenes if not (_grid_giver(one) or one.aoi)]:
        prediction = scenes[0].prediction
        if len(scenes) > 1:
            cause = f"{shared}, and nothing says which part is for {_ids(unplaced)}"
            yield InputError(truth.source.path, cause, "give each of those scenes an `image` or an `aoi`")
        elif header and isinstance(truth, Vector) and isinstance(prediction, Vector):
            detections = area_of(prediction, headers.of_vector("prediction", prediction.source))
            if detections and (fault := far_apart(truth, header, detections)):
                yield fault


def _missing_their_scenes(
    role: str, scenes: Sequence[Scene], headers: Headers, may_be_near: bool
) -> Iterator[InputError]:
    """A fault if the files in this role hold something, and not one of them touches its scene."""
    missed = []
    for scene in scenes:
        if area := _area(scene, role, headers):
            ground = _ground(scene, role, headers)
            # A scene without a grid has no edge, so its inputs need only be near each other.
            if not ground or (ground.is_near if may_be_near or not scene.grid else ground.meets)(area):
                return
            missed.append((getattr(scene, role).source.path, area, scene))
    if missed:
        path, area, _ = missed[0]
        yield misses(role, path, area, [scene for own, _, scene in missed if own == path])


def regions_elsewhere(
    regions: Vector, header: VectorHeader, scenes: Sequence[Scene], headers: Headers
) -> Iterator[InputError]:
    if scenes and (area := area_of(regions, header)):
        grounds = (_ground(scene, "regions", headers) for scene in scenes)
        # A CRS on one side only is a fault of its own.
        comparable = (one for one in grounds if one and (one.frame.crs is None) == (header.crs is None))
        if (first := next(comparable, None)) and not any(
            one.is_near(area) for one in chain([first], comparable)
        ):
            yield misses("regions", regions.source.path, area, scenes)


def _ground(scene: Scene, role: str, headers: Headers) -> Area | None:
    """Where the scene lies, by other inputs than this one. `_undivided` sets truth against detections."""
    if scene.grid:
        return grid_area(scene.grid)
    others = ["aoi"] if role in ("truth", "prediction") else ["truth", "prediction"]
    return next(filter(None, (_area(scene, other, headers) for other in others)), None)


def _area(scene: Scene, role: str, headers: Headers) -> Area | None:
    file: Raster | Vector | None = getattr(scene, role)
    if isinstance(file, Raster):
        return grid_area(file.stored_grid or file.grid)
    return area_of(file, headers.of_vector(role, file.source)) if file else None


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


def _identity(file: Raster | Vector | None, by_scene: bool = True) -> Hashable:
    if file is None:
        return None
    source = file.source
    scene = file.scene if by_scene and isinstance(file, Vector) else None
    return source.path, source.data, source.layer, source.where, scene


def _sharing(scenes: Iterable[Scene], role: str, by_scene: bool = True) -> list[list[Scene]]:
    """The scenes that have a file in this role, grouped by that file and their name in it."""
    file_of = attrgetter(role)
    return _grouped(filter(file_of, scenes), lambda scene: _identity(file_of(scene), by_scene))


def _grouped(scenes: Iterable[Scene], key: Callable[[Scene], Hashable]) -> list[list[Scene]]:
    groups = defaultdict(list)
    for scene in scenes:
        groups[key(scene)].append(scene)
    return list(groups.values())


def _ids(scenes: Iterable[Scene]) -> str:
    return listing((scene.id for scene in scenes), 3)
