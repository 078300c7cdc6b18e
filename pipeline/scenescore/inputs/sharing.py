"""Scenes that share a file: what would count twice or not at all, and pieces that make one mosaic."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence, Set
from dataclasses import replace
from itertools import chain
from pathlib import PurePath

from scenescore.config.schema import SceneEntry
from scenescore.errors import InputError, listing
from scenescore.inputs.coverage import Area, area_of, far_apart, grid_area, misses
from scenescore.inputs.far_scenes import far_fault, far_from_truth
from scenescore.inputs.headers import Headers
from scenescore.inputs.patterns import parse_pattern
from scenescore.inputs.rasters import Raster
from scenescore.inputs.rasters.mosaic import join_pieces
from scenescore.inputs.scene import Scene, Vector, file_identity, grid_giver, scenes_sharing
from scenescore.inputs.vectors import VectorHeader


def undivided_predictions(scenes: Sequence[Scene], headers: Headers) -> Iterator[InputError]:
    """Predictions that several scenes of one entry share, with nothing to say which part is for which."""
    for group in scenes_sharing(scenes, "prediction"):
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


def _each_has_own_ground(scenes: Sequence[Scene]) -> bool:
    def ground(scene: Scene) -> Hashable:
        truth = scene.truth if isinstance(scene.truth, Raster) else None
        image = scene.image if isinstance(scene.prediction, Vector) else None
        return file_identity(scene.aoi), file_identity(truth), file_identity(image)

    return len(set(map(ground, scenes))) == len(scenes)


def run_faults(scenes: Sequence[Scene], headers: Headers, undecided: Set[str]) -> Iterator[InputError]:
    """Truth that can't be divided among its scenes, and files that lie elsewhere than their scenes.

    The `undecided` paths also belong to scenes that could not be placed, so they may lie on those.
    """
    for role in ("truth", "aoi", "prediction", "ignore"):
        for users in scenes_sharing(scenes, role, by_scene=False):
            file: Raster | Vector = getattr(users[0], role)
            header = headers.of_vector(role, file.source) if isinstance(file, Vector) else None
            if header and not header.count:
                continue
            in_pixels = bool(header and header.in_pixels)
            groups = scenes_sharing(users, role)
            for group in groups if role == "truth" else ():
                if len(group) > 1 or not in_pixels:
                    yield from _undivided(getattr(group[0], role), header, group, headers)
            if file.source.path not in undecided:
                if header and role in ("aoi", "ignore"):
                    yield from _names_none_of_its_scenes(role, header, users)
                # The reference scorers keep an image whose only box is off it, so such a file is one whole.
                for group in [users] if in_pixels else groups:
                    yield from _missing_their_scenes(role, group, headers, role in ("prediction", "ignore"))
    if not undecided:  # some files' detections may all be off their scene, but not every file's
        yield from _missing_their_scenes("prediction", scenes, headers, any(scene.aoi for scene in scenes))


def _names_none_of_its_scenes(
    role: str, header: VectorHeader, scenes: Sequence[Scene]
) -> Iterator[InputError]:
    files: list[Vector] = [getattr(scene, role) for scene in scenes]
    if header.scene_names and {file.scene for file in files}.isdisjoint(header.scene_names):
        cause = f"the `{role}` names the scenes {listing(header.scene_names, 3)}, and none of {_ids(scenes)}"
        fix = "spell the scenes' names alike, or set `scene_column: none` if its shapes apply to every scene"
        yield InputError(files[0].source.path, cause, fix)


def without_far_truth(
    entries: Sequence[SceneEntry],
    scenes: Sequence[Scene],
    headers: Headers,
    notes: list[str],
    faults: list[InputError],
) -> list[Scene]:
    """Treat the truth as absent for each scene that lies far from all of a truth that others lie on."""
    changed: dict[int, Scene | None] = {}
    for group in scenes_sharing(scenes, "truth"):
        if len(group) == 1 or not (extent := _area(group[0], "truth", headers)) or not extent.frame.crs:
            continue
        truth = group[0].truth
        header = headers.of_vector("truth", truth.source) if isinstance(truth, Vector) else None
        if truth is None or (header and header.in_pixels):
            continue
        located = [
            (scene, area) for scene in group if (area := _ground(scene, "truth", headers)) and area.frame.crs
        ]
        far = [located[at] for at in far_from_truth(truth, header, extent, [area for _, area in located])]
        if len(far) == len(located):  # then it is the truth that lies elsewhere, which `run_faults` reports
            continue
        by_missing = defaultdict(list)
        for scene, area in far:
            by_missing[(entries[scene.entry].truth or truth.source).missing].append((scene, area))
        for missing, pairs in by_missing.items():
            some = [scene for scene, _ in pairs]
            if missing == "error":
                faults.append(far_fault(truth.source.path, extent, some, pairs[0][1]))
            elif missing == "skip":
                notes.append(f"{_ids(some)}: skipped, since the truth is far away")
                changed |= dict.fromkeys(map(id, some))
            else:
                notes.append(f"{_ids(some)}: scored as having no buildings, since the truth is far away")
                # The pieces of a mosaic need one truth for all.
                apart = (scene for scene in some if not entries[scene.entry].mosaic)
                changed |= {id(scene): replace(scene, truth=None) for scene in apart}
    return [kept for scene in scenes if (kept := changed.get(id(scene), scene))]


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
    elif unplaced := [one for one in scenes if not (grid_giver(one) or one.aoi)]:
        prediction = scenes[0].prediction
        if len(scenes) > 1:
            cause = f"{shared}, and nothing says which part is for {_ids(unplaced)}"
            fix = (
                "give each of those scenes an `image` or an `aoi` of its own, set `scene_column` if a column "
                "of the truth names them, or merge the predictions into one file if they are parts of one"
            )
            yield InputError(truth.source.path, cause, fix)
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
            fix = "remove `mosaic`, and merge the files into one or give each an `aoi` that overlaps no other"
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
    if len({(file_identity(file), file.image if isinstance(file, Vector) else None) for file in files}) == 1:
        return first.on(prediction.grid) if isinstance(first, Raster) else first
    masks = [
        replace(file, grid=file.stored_grid or file.grid, stored_grid=None)
        for file in files
        if isinstance(file, Raster)
    ]
    if len(masks) == len(files):
        return join_pieces(masks, masks[0].source.path).on(prediction.grid)
    cause = f"the pieces of a `mosaic` each have their own `{role}`"
    raise InputError(prediction.source.path, cause, "give one file on the map for all of them")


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


def _grouped(scenes: Iterable[Scene], key: Callable[[Scene], Hashable]) -> list[list[Scene]]:
    groups = defaultdict(list)
    for scene in scenes:
        groups[key(scene)].append(scene)
    return list(groups.values())


def _ids(scenes: Iterable[Scene]) -> str:
    return listing((scene.id for scene in scenes), 3)
