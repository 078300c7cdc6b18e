"""Cutting scenes into tasks: a few tiles of a large scene, or a pack of small ones."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain, islice

from scenescore.config.loading import ROLES
from scenescore.config.schema import MAX_MARGIN
from scenescore.errors import InputError
from scenescore.execution.engine import BATCH_TASKS
from scenescore.geometry.blocks import BOOTSTRAP_GROUPS, Blocks, lay_blocks
from scenescore.geometry.grid import MAX_BLOCK_PIXELS, Window, cells, cut, tile_shape
from scenescore.io.paths import is_url
from scenescore.io.raster import Raster
from scenescore.pixel.accumulator import Group
from scenescore.scenes.scene import Plan, Scene, grid_of, has_raster
from scenescore.scenes.seams import seams_near

TILE_SIDE = 2048
TASK_SIDES = (2048, 4096, 8192)
WANTED_TASKS = 32
MOST_TILES_ACROSS_A_TASK = 32
PACK_PIXELS, PACK_SCENES = 2**23, 32
# A task costs the driver the same whatever its size. So in a run that has more than enough tasks for a large
# cluster, the tasks grow instead of their number, up to these sizes.
ENOUGH_TASKS, ENOUGH_PACKS = 1024, 128
MOST_TASK_PIXELS, MOST_PACK_SCENES = 2**30, 256
SMALL_SCENE_PIXELS = 2**19  # on larger scenes, threads spend little of their time holding the GIL
MOST_SHARED_SHAPES = 200_000  # in one file, of which each helper process would load a copy
MANY_GROUPS = 256
MAX_TILES = 20_000_000


@dataclass(frozen=True)
class Chunk:
    """Whole tiles of one scene."""

    position: int  # the scene's position in the run
    scene: Scene
    area: Window
    tile: tuple[int, int]
    blocks: Blocks | None
    group_sizes: dict[Group, int] = field(default_factory=dict)  # the scenes in each of this one's groups

    def sections(self) -> Iterator["Chunk"]:
        """Parts that are small enough for all their shapes to be read at once."""
        shape = _whole_tiles(self.tile, TASK_SIDES[-1])
        return (self if area == self.area else replace(self, area=area) for area in cut(self.area, shape))


Task = tuple[Chunk, ...]


def task_pixels(task: Task) -> int:
    return sum(chunk.area.pixels for chunk in task)


def chunks_at_once(task: Task, classes: int) -> int:
    """How many of a task's chunks take no more memory together than half a tile."""
    bands = (len(file.bands) for chunk in task for file in chunk.scene.rasters().values())
    largest = max(chunk.area.pixels for chunk in task) * max(classes, max(bands, default=1))
    return max(TILE_SIDE**2 // 2 // largest, 1)


def scene_tile(scene: Scene, size: int | None, classes: int) -> tuple[int, int]:
    """A tile's height and width."""
    if size:
        return size, size
    inputs = (scene.prediction, scene.truth, scene.aoi, scene.ignore)
    rasters = [file for file in inputs if isinstance(file, Raster)]
    rows, cols = (max((raster.block[axis] for raster in rasters), default=1) for axis in (0, 1))
    # The files' blocks don't fit together, so the tiles follow the first file's.
    if rows * cols > MAX_BLOCK_PIXELS:
        rows, cols = rasters[0].block
    bands = max((len(raster.bands) for raster in rasters), default=1)
    # Each band takes memory, and of the classes only those that occur in the tile do.
    layers = max(classes, bands)
    side = TILE_SIDE // (
        1 if layers <= 3 else 2 if layers <= 16 else 4 if layers <= 128 else 8 if bands <= 128 else 16
    )
    return tile_shape(grid_of(scene).window, (rows, cols), side)


def count_tiles(scenes: Mapping[int, Scene], size: int | None, classes: int) -> int:
    layouts = (cells(grid_of(scene).window, scene_tile(scene, size, classes)) for scene in scenes.values())
    count = sum(down * across for down, across in layouts)
    if count > MAX_TILES:
        cause = f"the run would have {count:,} tiles, and the limit is {MAX_TILES:,}"
        raise InputError("tiles.size", cause, "use larger tiles, or split the run")
    return count


def cut_tasks(scenes: Mapping[int, Scene], size: int | None, classes: int) -> Iterator[Task]:
    """The scan's tasks.

    Their size doesn't depend on the cluster, so checkpoints fit any number of workers.
    """
    packs = _packs(scenes, size, classes)
    while batch := list(islice(packs, BATCH_TASKS)):
        yield from _by_bootstrap_group(batch)


def _by_bootstrap_group(packs: list[Task]) -> list[Task]:
    """Deal chips out again, so that each pack returns the histograms of a few groups and not of each chip."""
    chunks = list(chain.from_iterable(packs))
    if len(chunks) <= BOOTSTRAP_GROUPS or len({chunk.area for chunk in chunks}) > 1:
        return packs
    # Scenes that share a tag or a file gain more from staying with their neighbours.
    files = [file for chunk in chunks for role in ROLES if (file := getattr(chunk.scene, role))]
    if any(chunk.group_sizes for chunk in chunks) or len({file.source.path for file in files}) < len(files):
        return packs
    chunks.sort(key=lambda chunk: chunk.blocks.first % BOOTSTRAP_GROUPS if chunk.blocks else 0)
    rest = iter(chunks)
    return [tuple(islice(rest, len(pack))) for pack in packs]


def _packs(scenes: Mapping[int, Scene], size: int | None, classes: int) -> Iterator[Task]:
    windows = {scene.id: grid_of(scene).window for scene in scenes.values()}
    blocks, total = lay_blocks(windows), sum(window.pixels for window in windows.values())
    side = max(side for side in TASK_SIDES if side == TASK_SIDES[0] or total >= WANTED_TASKS * side * side)
    share = min(total // ENOUGH_TASKS, MOST_TASK_PIXELS)
    doublings = max((share // TASK_SIDES[-1] ** 2).bit_length() - 1, 0)
    pack_pixels = min(max(PACK_PIXELS, share), total / 8)
    packs = min(ENOUGH_PACKS * classes, ENOUGH_TASKS)  # a pack's result grows with its classes
    pack_scenes = min(max(PACK_SCENES, len(scenes) // packs), MOST_PACK_SCENES)
    sizes, pack, pixels = group_sizes(scenes), [], 0
    for position, scene in _in_scan_order(scenes, sizes):
        window, tile = windows[scene.id], scene_tile(scene, size, classes)
        height, width = _whole_tiles(tile, side)
        groups = {group: sizes[group] for group in scene.tags.items()}
        for area in cut(window, (height << doublings // 2, width << (doublings + 1) // 2)):
            pack.append(Chunk(position, _near(scene, area), area, tile, blocks.get(scene.id), groups))
            pixels += area.pixels
            if len(pack) == pack_scenes or pixels >= pack_pixels or area != window:
                yield tuple(pack)
                pack, pixels = [], 0
    if pack:
        yield tuple(pack)


def group_sizes(scenes: Mapping[int, Scene]) -> Counter[Group]:
    """How many scenes have each value of each tag."""
    return Counter(group for scene in scenes.values() for group in scene.tags.items())


def _in_scan_order(scenes: Mapping[int, Scene], sizes: Mapping[Group, int]) -> list[tuple[int, Scene]]:
    """If a tag has many values, the scenes of each follow one another, so few groups are open at once."""
    shared = Counter(tag for (tag, _), size in sizes.items() if size > 1)
    if max(shared.values(), default=0) <= MANY_GROUPS:
        return list(scenes.items())
    [(tag, _)] = shared.most_common(1)
    return sorted(scenes.items(), key=lambda item: item[1].tags.get(tag, ""))


def _whole_tiles(tile: tuple[int, int], side: int) -> tuple[int, int]:
    """The height and width of as many tiles as make up about a square of this side."""
    across = min(max(side // tile[1], 1), MOST_TILES_ACROSS_A_TASK)
    down = min(max(side * side // (across * tile[1]) // tile[0], 1), MOST_TILES_ACROSS_A_TASK)
    return down * tile[0], across * tile[1]


def _near(scene: Scene, area: Window) -> Scene:
    """The scene without the imagery and the pieces of its mosaics that the area doesn't need."""
    if area == grid_of(scene).window and not (scene.image or scene.seams or _has_mosaic(scene)):
        return scene
    reach = area.pad(2 * MAX_MARGIN)
    near = {role: file.near(reach) for role, file in scene.rasters().items()}
    return replace(scene, **{**near, "image": None, "seams": seams_near(scene, reach)})  # type: ignore[arg-type]


def _has_mosaic(scene: Scene) -> bool:
    return any(raster.mosaic for raster in scene.rasters().values())


def scenes_to_scan(plan: Plan) -> dict[int, Scene]:
    """The scenes whose pixels must be read, by their position in the run."""
    return {i: scene for i, scene in enumerate(plan.scenes) if "pixel" in plan.views or has_raster(scene)}


def suits_helpers(plan: Plan, scenes: Mapping[int, Scene]) -> bool:
    """Whether the scenes are small, and another process can cheaply open their inputs for itself."""
    if sum(grid_of(scene).window.pixels for scene in scenes.values()) >= SMALL_SCENE_PIXELS * len(scenes):
        return False
    if any(count > MOST_SHARED_SHAPES for read in plan.shapes.values() for count in read.counts.values()):
        return False
    # An entry's inputs lie in the same places, so its last scene stands for the others.
    examples = {scene.entry: scene for scene in scenes.values()}.values()
    sources = [file.source for scene in examples for role in ROLES if (file := getattr(scene, role))]
    sources += [plan.regions.file.source] if plan.regions else []
    return all(source.data is None and not is_url(source.path) for source in sources)
