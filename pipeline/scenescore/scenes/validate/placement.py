"""Checks that each input lies on its scenes, and that a shared file can be divided among them."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence, Set
from dataclasses import replace
from itertools import chain

from scenescore.config.schema import SceneEntry
from scenescore.errors import InputError, listing
from scenescore.io.raster import Raster
from scenescore.io.vector import VectorHeader
from scenescore.io.vector.vector import Vector
from scenescore.scenes.extents import Extent, extent_of, far_apart, grid_extent, off_scene_error
from scenescore.scenes.headers import Headers
from scenescore.scenes.scene import (
    Scene,
    file_identity,
    grid_giver,
    scenes_sharing,
    several_sharing,
    unlike_scenes,
)
from scenescore.scenes.validate.far_scenes import far_error, far_from_truth


def undivided_predictions(scenes: Sequence[Scene], headers: Headers) -> Iterator[InputError]:
    """Predictions that several scenes of one entry share, with nothing to say which part is for which."""
    for group in several_sharing(scenes, "prediction"):
        prediction = group[0].prediction
        if prediction is None or _each_has_own_area(group):
            continue
        if isinstance(prediction, Raster) or headers.of_vector("prediction", prediction.source).count:
            cause = f"is the prediction of {len(group):,} scenes ({_ids(group)}), and would count in each"
            fix = (
                "give each scene its own prediction, with `{id}` in the path or `scene_column`, "
                "or say where each lies with an `aoi` pattern (or, for shapes, an `image` pattern)"
            )
            yield InputError(prediction.source.path, cause, fix)


def _each_has_own_area(scenes: Sequence[Scene]) -> bool:
    def valid_area(scene: Scene) -> Hashable:
        truth = scene.truth if isinstance(scene.truth, Raster) else None
        image = scene.image if isinstance(scene.prediction, Vector) else None
        return file_identity(scene.aoi), file_identity(truth), file_identity(image)

    return len(set(map(valid_area, scenes))) == len(scenes)


def run_errors(scenes: Sequence[Scene], headers: Headers, undecided: Set[str]) -> Iterator[InputError]:
    """Truth that can't be divided among its scenes, and files that lie elsewhere than their scenes.

    The `undecided` paths also belong to scenes that could not be placed, so they may lie on those.
    """
    unlike = unlike_scenes(scenes)
    for role in ("truth", "aoi", "prediction", "ignore"):
        is_used = any(getattr(scene, role) for scene in unlike)
        for users in scenes_sharing(scenes, role, by_scene=False) if is_used else ():
            file: Raster | Vector = getattr(users[0], role)
            header = headers.of_vector(role, file.source) if isinstance(file, Vector) else None
            if header and not header.count:
                continue
            in_pixels = bool(header and header.in_pixels)
            groups = (several_sharing if in_pixels else scenes_sharing)(users, role)
            for group in groups if role == "truth" else ():
                if len(group) > 1 or not in_pixels:
                    yield from _undivided(getattr(group[0], role), header, group, headers)
            if file.source.path not in undecided:
                if header and role in ("aoi", "ignore"):
                    yield from _names_none_of_its_scenes(role, header, users)
                # The reference scorers keep an image whose only box lies outside it, so a file in pixels is
                # judged as a whole.
                for group in [users] if in_pixels else groups:
                    yield from _missing_their_scenes(role, group, headers, role in ("prediction", "ignore"))
    if not undecided:  # some files' detections may all be off their scene, but not every file's
        yield from _missing_their_scenes("prediction", scenes, headers, any(scene.aoi for scene in unlike))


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
    errors: list[InputError],
) -> list[Scene]:
    """Treat the truth as absent for each scene that lies far from all of a truth that others lie on."""
    changed: dict[int, Scene | None] = {}
    for group in several_sharing(scenes, "truth"):
        if not (extent := _area(group[0], "truth", headers)) or not extent.georef.crs:
            continue
        truth = group[0].truth
        header = headers.of_vector("truth", truth.source) if isinstance(truth, Vector) else None
        if truth is None or (header and header.in_pixels):
            continue
        located = [
            (scene, area)
            for scene in group
            if (area := scene_extent(scene, "truth", headers)) and area.georef.crs
        ]
        far = [located[at] for at in far_from_truth(truth, header, extent, [area for _, area in located])]
        if len(far) == len(located):  # then it is the truth that lies elsewhere, which `run_errors` reports
            continue
        by_missing = defaultdict(list)
        for scene, area in far:
            by_missing[(entries[scene.entry].truth or truth.source).missing].append((scene, area))
        for missing, pairs in by_missing.items():
            members = [scene for scene, _ in pairs]
            if missing == "error":
                errors.append(far_error(truth.source.path, extent, members, pairs[0][1]))
            elif missing == "skip":
                notes.append(f"{_ids(members)}: skipped, since the truth is far away")
                changed |= dict.fromkeys(map(id, members))
            else:
                notes.append(f"{_ids(members)}: scored as having no buildings, since the truth is far away")
                # The pieces of a mosaic need one truth for all.
                apart = (scene for scene in members if not entries[scene.entry].mosaic)
                changed |= {id(scene): replace(scene, truth=None) for scene in apart}
    return [kept for scene in scenes if (kept := changed.get(id(scene), scene))]


def _undivided(
    truth: Raster | Vector, header: VectorHeader | None, scenes: Sequence[Scene], headers: Headers
) -> Iterator[InputError]:
    shared = f"is the truth of {len(scenes):,} scenes"
    if header and header.in_pixels:
        pictures = {member.truth.image for member in scenes if isinstance(member.truth, Vector)}
        names = {member.prediction.scene for member in scenes if isinstance(member.prediction, Vector)} - {
            None
        }
        if len(pictures) > 1 or len(names) > 1:
            cause = f"{shared} ({_ids(scenes)}), but is in the pixels of one image"
            fix = "give each scene its own annotation, or give them all the `image` that was annotated"
            yield InputError(truth.source.path, cause, fix)
    elif unplaced := [member for member in scenes if not (grid_giver(member) or member.aoi)]:
        prediction = scenes[0].prediction
        if len(scenes) > 1:
            cause = f"{shared}, and nothing says which part is for {_ids(unplaced)}"
            fix = (
                "give each of those scenes an `image` or an `aoi` of its own, set `scene_column` if a column "
                "of the truth names them, or merge the predictions into one file if they are parts of one"
            )
            yield InputError(truth.source.path, cause, fix)
        elif header and isinstance(truth, Vector) and isinstance(prediction, Vector):
            detections = extent_of(prediction, headers.of_vector("prediction", prediction.source))
            if detections and (error := far_apart(truth, header, detections)):
                yield error


def _missing_their_scenes(
    role: str, scenes: Sequence[Scene], headers: Headers, may_be_near: bool
) -> Iterator[InputError]:
    """An error if the files in this role hold something, and not one of them touches its scene."""
    missed = []
    for scene in scenes:
        if area := _area(scene, role, headers):
            valid_area = scene_extent(scene, role, headers)
            # A scene without a grid has no edge, so its inputs need only be near each other.
            if not valid_area or (
                valid_area.is_near if may_be_near or not scene.grid else valid_area.intersects
            )(area):
                return
            missed.append((getattr(scene, role).source.path, area, scene))
    if missed:
        path, area, _ = missed[0]
        yield off_scene_error(role, path, area, [scene for its_path, _, scene in missed if its_path == path])


def regions_elsewhere(
    regions: Vector, header: VectorHeader, scenes: Sequence[Scene], headers: Headers
) -> Iterator[InputError]:
    if scenes and (area := extent_of(regions, header)):
        valid_areas = (scene_extent(scene, "regions", headers) for scene in scenes)
        # A CRS on one side only is reported by another check.
        comparable = (
            valid_area
            for valid_area in valid_areas
            if valid_area and (valid_area.georef.crs is None) == (header.crs is None)
        )
        if (first := next(comparable, None)) and not any(
            candidate.is_near(area) for candidate in chain([first], comparable)
        ):
            yield off_scene_error("regions", regions.source.path, area, scenes)


def scene_extent(scene: Scene, role: str, headers: Headers) -> Extent | None:
    """Where the scene lies, by other inputs than this one. `_undivided` sets truth against detections."""
    if scene.grid:
        return grid_extent(scene.grid)
    others = ["aoi"] if role in ("truth", "prediction") else ["truth", "prediction"]
    return next(filter(None, (_area(scene, other, headers) for other in others)), None)


def _area(scene: Scene, role: str, headers: Headers) -> Extent | None:
    file: Raster | Vector | None = getattr(scene, role)
    if isinstance(file, Raster):
        return grid_extent(file.stored_grid or file.grid)
    return extent_of(file, headers.of_vector(role, file.source)) if file else None


def _ids(scenes: Iterable[Scene]) -> str:
    return listing((scene.id for scene in scenes), 3)
