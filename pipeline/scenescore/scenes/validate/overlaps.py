"""Checks for scenes that share a truth or a prediction and overlap, so that buildings would count twice."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

from scenescore.config.schema import SceneEntry
from scenescore.errors import InputError
from scenescore.geometry.crs import same_crs
from scenescore.io.raster import Raster
from scenescore.io.vector.vector import Vector
from scenescore.scenes.headers import Headers
from scenescore.scenes.patterns import parse_pattern
from scenescore.scenes.raster_folders import SAME_PLACE
from scenescore.scenes.scene import Scene, file_identity, grid_giver, several_sharing
from scenescore.scenes.validate.valid_areas import overlapping_areas


class Overlap(NamedTuple):
    first: Scene
    second: Scene
    of_smaller: float = 1.0  # the shared area, as a share of the smaller scene's
    of_larger: float = 1.0

    @property
    def of_rasters(self) -> bool:
        return isinstance(self.first.prediction, Raster) and isinstance(self.second.prediction, Raster)

    def has_one(self, role: str) -> bool:
        """Whether both scenes have the same file in this role, or neither has any."""
        return file_identity(getattr(self.first, role)) == file_identity(getattr(self.second, role))

    def describe(self, role: str) -> str:
        return f"{self.first.id} and {self.second.id} share their {role} and overlap by {self.of_smaller:.1%}"


def counted_twice(
    entries: Sequence[SceneEntry], scenes: Sequence[Scene], headers: Headers
) -> Iterator[InputError]:
    """The first overlap that looks unintended, for each set of entries whose scenes share a file."""
    scenes = [scene for scene in scenes if entries[scene.entry].mosaic is not False]
    reported = set()
    for role, check in (("truth", _shared_truth), ("prediction", _shared_prediction)):
        for group in several_sharing(scenes, role):
            positions = frozenset(scene.entry for scene in group)
            if positions in reported:
                continue
            if role == "prediction" and len(positions) == len(group):
                continue  # an entry may score the same prediction against another truth
            file = getattr(group[0], role)
            header = headers.of_vector(role, file.source) if isinstance(file, Vector) else None
            if role == "prediction" and header and not header.count:
                continue
            # Shapes on the map in a scene that nothing places are a fault of their own.
            if header and not header.in_pixels:
                group = [scene for scene in group if is_placed(scene)]
            if error := next(
                filter(None, (check(overlap, entries) for overlap in scene_overlaps(group))), None
            ):
                reported.add(positions)
                yield error


def scene_overlaps(scenes: Sequence[Scene]) -> Iterator[Overlap]:
    """The pairs of scenes that share more than a thin strip."""
    if len(set(map(_area_key, scenes))) == 1:
        return (Overlap(*pair) for pair in combinations(scenes, 2))
    return (
        Overlap(scenes[first], scenes[second], *shares)
        for first, second, *shares in overlapping_areas(scenes)
        if not (
            _has_seam_towards(scenes[first], scenes[second])
            or _has_seam_towards(scenes[second], scenes[first])
        )
    )


def _has_seam_towards(scene: Scene, other: Scene) -> bool:
    """Whether the other is its neighbour in a mosaic, or has that neighbour's CRS and is compared with it."""
    crs = other.grid and other.grid.georef.crs
    return any(same_crs(seam.neighbour.grid.georef.crs, crs) for seam in scene.seams)


def is_placed(scene: Scene) -> bool:
    return bool(grid_giver(scene) or scene.aoi or isinstance(scene.truth, Raster))


def _area_key(scene: Scene) -> Hashable:
    mask = scene.truth.stored_grid if isinstance(scene.truth, Raster) else None
    grid = scene.grid if is_placed(scene) else None  # another grid may only span the scene's shapes
    return grid, mask, file_identity(scene.aoi), file_identity(scene.ignore)


def _shared_truth(overlap: Overlap, entries: Sequence[SceneEntry]) -> InputError | None:
    first, second = overlap.first, overlap.second
    entry, other = entries[first.entry], entries[second.entry]
    mosaic = bool(entry.mosaic or other.mosaic)
    if first.entry != second.entry:
        if _is_deliberate(overlap, mosaic):
            return None
        apart = "give the entries different `tags`" if mosaic else "set `mosaic: false` on both entries"
    elif mosaic:
        if overlap.of_smaller >= SAME_PLACE:
            return None
        apart = "give each an entry with different `tags`"
    else:
        apart = "set `mosaic: false`"
    cause = f"{overlap.describe('truth')}, so the buildings there would count twice"
    fix = f"{_how_to_count_once(overlap)}; to score them apart, as for several dates of one place, {apart}"
    return InputError(parse_pattern(entry.prediction.path).fill({}), cause, fix)


def _is_deliberate(overlap: Overlap, mosaic: bool) -> bool:
    """Whether two entries plainly score one place twice, as two dates or two models do."""
    tagged = overlap.first.tags != overlap.second.tags
    if overlap.of_larger < SAME_PLACE:
        return tagged and mosaic  # a mosaic has no `mosaic: false` to say it with
    # A raster predicts all of its area, so it is no shard of another prediction of that area.
    whole = any(isinstance(scene.prediction, Raster) for scene in (overlap.first, overlap.second))
    return tagged or whole or overlap.has_one("prediction")


def _how_to_count_once(overlap: Overlap) -> str:
    first, second = overlap.first, overlap.second
    on_map = first.grid.georeferenced if first.grid else bool(first.aoi)
    names = {scene.prediction.scene for scene in (first, second) if isinstance(scene.prediction, Vector)}
    if not on_map and (overlap.of_rasters or len(names) > 1 or not overlap.has_one("image")):
        return "if they are different images, give each its own truth, with `{id}` or `scene_column`"
    if overlap.of_rasters and overlap.has_one("aoi") and not overlap.has_one("prediction"):
        if first.entry != second.entry:
            how = "list them as one pattern with `mosaic: true`"
        elif first.tags != second.tags:
            how = "set `mosaic: true` and match them with `{id}` alone, as each tag makes a mosaic of its own"
        else:
            how = "set `mosaic: true`"
    elif overlap.of_rasters or overlap.has_one("prediction") or overlap.of_larger < SAME_PLACE:
        # Merging the files of neighbours would keep both copies of a building that each has found.
        how = "give each an `aoi` that overlaps no other"
    else:
        how = "merge the files into one"
    return f"if they are parts of one prediction, {how}"


def _shared_prediction(overlap: Overlap, entries: Sequence[SceneEntry]) -> InputError | None:
    first, second = overlap[:2]
    if first.entry != second.entry:
        return None
    assert first.prediction is not None
    fix = (
        "give each scene its own prediction, with `{id}` in the path or `scene_column`, or an `aoi` that "
        "overlaps no other; or set `mosaic: false` if the same detections are meant to count in each"
    )
    cause = f"{overlap.describe('prediction')}, so the detections there would count in each"
    return InputError(first.prediction.source.path, cause, fix)
