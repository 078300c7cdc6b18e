"""A config to its scenes, from headers alone."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, groupby
from operator import attrgetter

from scenescore.config.schema import Config, Regions
from scenescore.errors import InputError, listing, raise_all
from scenescore.geometry.grid import Georef
from scenescore.io.vector import VectorHeader, is_vector
from scenescore.io.vector.vector import Vector
from scenescore.scenes.align import georef_errors, likenesses, place_scene, place_with_folders
from scenescore.scenes.catalogues import look_for_catalogues
from scenescore.scenes.headers import Headers, MapInParallel, Use, in_this_thread
from scenescore.scenes.mosaic import as_mosaic, join_mosaics
from scenescore.scenes.pair import list_entry, pair_files, plain_files
from scenescore.scenes.raster_folders import RasterFolder
from scenescore.scenes.regions import level_files, read_regions
from scenescore.scenes.role_files import Draft, RoleFiles
from scenescore.scenes.sample import read_sample
from scenescore.scenes.scene import Plan, Scene, ShapesRead, has_stated_grid, unlike_scenes
from scenescore.scenes.validate.band_order import bands_out_of_order
from scenescore.scenes.validate.classes import shapes_without_classes
from scenescore.scenes.validate.coarse_pixels import fraction_errors
from scenescore.scenes.validate.datums import check_datums, scene_crss
from scenescore.scenes.validate.keys import misplaced_key, unmet_conditions, unused_options
from scenescore.scenes.validate.overlaps import counted_twice
from scenescore.scenes.validate.placement import (
    regions_elsewhere,
    run_errors,
    undivided_predictions,
    without_far_truth,
)
from scenescore.scenes.voc import with_voc_boxes
from scenescore.scenes.xbd import with_labels_on_map


def plan_scenes(config: Config, map_in_parallel: MapInParallel = in_this_thread) -> Plan:
    """Pair the files and place each scene. The errors of all scenes are raised together."""
    headers = Headers(config.classes or (), map_in_parallel)
    notes: list[str] = []
    errors: list[InputError] = []

    look_for_catalogues(config.scenes)
    listed: dict[int, dict[str, RoleFiles]] = {}
    for position, entry in enumerate(config.scenes):
        with _collecting(errors):
            listed[position] = list_entry(entry)
    headers.load(use for at, sides in listed.items() for use in plain_files(config.scenes[at], sides))
    drafts: dict[int, list[Draft]] = {}
    paired_by: dict[int, str] = {}
    for position, sides in listed.items():
        with _collecting(errors):
            drafts[position], paired_by[position] = pair_files(
                config.scenes[position], sides, headers, notes, errors
            )
    uses = {position: _uses(of_entry) for position, of_entry in drafts.items()}
    headers.load(chain.from_iterable(uses.values()))
    drafts = {
        position: with_labels_on_map(of_entry, uses[position], headers)
        for position, of_entry in drafts.items()
    }

    natives = {"object" if is_vector(sides["prediction"].source) else "pixel" for sides in listed.values()}
    views = _views(config, natives)
    pieces: list[Scene] = []
    undecided: set[str] = set()  # the files of scenes that failed
    for position, entry_drafts in drafts.items():
        placed, failed = _place_all(entry_drafts, position, config, "pixel" in views, headers, notes, errors)
        undecided |= {file.source.path for draft in failed for file in draft.files.values()}
        pieces += placed
        errors += bands_out_of_order(uses[position], headers)
    with _collecting(errors):
        pieces = without_far_truth(config.scenes, pieces, headers, notes, errors)

    scenes: list[Scene] = []
    comparable: list[Scene] = []  # the scenes of entries without an error that would also show as an overlap
    for position, members in groupby(pieces, attrgetter("entry")):
        entry, placed = config.scenes[position], list(members)
        undivided = list(undivided_predictions(placed, headers))
        errors += undivided
        with _collecting(errors):
            placed = join_mosaics(entry, placed, notes) if entry.mosaic else placed
            scenes += placed
            comparable += () if undivided else placed
    with _collecting(errors):
        errors += counted_twice(config.scenes, comparable, headers)
    unlike = unlike_scenes(scenes)
    shape_files = _shape_files(unlike, headers)
    errors += unmet_conditions(
        (role, getattr(config.scenes[position], role), files)
        for (position, role), files in shape_files.items()
    )
    for (_, role), files in shape_files.items():
        errors += shapes_without_classes(config.classes or (), role, files)
    if scenes and not undecided:
        errors += unused_options(config, views, "pixel" not in natives, not all(map(has_stated_grid, unlike)))
    errors += fraction_errors(config, views, scenes)
    errors += _repeated_ids(scenes)
    errors += run_errors(scenes, headers, undecided)
    regions = sample = None
    if config.regions:
        with _collecting(errors):
            _check_polygons("regions", config.regions, scenes, headers)
            regions, remarks = read_regions(config.regions)
            notes += remarks
    if config.sample:
        with _collecting(errors):
            _check_polygons("sample", config.sample, scenes, headers)
            sample, remarks = read_sample(config.sample)
            notes += remarks
            scenes = [replace(scene, sample=sample.cells.file) for scene in scenes]
    raise_all(errors)
    if not scenes:
        raise InputError(
            "scenes",
            f"no scene is left: {'; '.join(notes)}",
            "check `include`, `exclude` and the paths that set `missing`",
        )
    notes += headers.passed_over_notes()
    shapes = {key: _shapes_read(files) for key, files in shape_files.items()}
    plan = Plan(tuple(scenes), views, config.classes, tuple(notes), regions, paired_by, shapes, sample=sample)
    plan = replace(plan, notes=(*plan.notes, *check_datums(scene_crss(plan, headers))))
    return with_voc_boxes(plan) if config.object.protocol == "voc" else plan


def _uses(drafts: Iterable[Draft]) -> list[Use]:
    """Each file once, however many scenes it holds."""
    return list(
        {
            (role, id(file.source)): (role, file.source)
            for draft in drafts
            for role, file in draft.files.items()
        }.values()
    )


def _shape_files(scenes: Iterable[Scene], headers: Headers) -> dict[tuple[int, str], dict[str, VectorHeader]]:
    """The header of each distinct file of shapes, by entry and role, and then by path."""
    files: dict[tuple[int, str], dict[str, VectorHeader]] = defaultdict(dict)
    for scene in scenes:
        for role in ("prediction", "truth", "aoi", "ignore"):
            vector = getattr(scene, role)
            if isinstance(vector, Vector) and vector.source.path not in files[scene.entry, role]:
                files[scene.entry, role][vector.source.path] = headers.of_vector(role, vector.source)
    return files


def _shapes_read(files: dict[str, VectorHeader]) -> ShapesRead:
    headers, counts = files.values(), {path: header.count for path, header in files.items()}
    filled = [header for header in headers if header.count]
    columns = sorted({header.score_column for header in filled if header.score_column})
    boxes = all(header.box_format for header in filled or headers)
    return ShapesRead(
        counts,
        ", ".join(columns) or None,
        boxes,
        any(header.estimated for header in headers),
        all(header.is_segmented for header in filled),
        frozenset(name for header in headers for name in header.class_names or ()),
        bool(filled) and all(header.points for header in filled),
    )


def _views(config: Config, natives: set[str]) -> tuple[str, ...]:
    if config.views == "auto":
        natives = {"pixel"} if config.has_fractions else natives
        return tuple(view for view in ("pixel", "object") if view in natives | config.model_fields_set)
    return tuple(view for view in ("pixel", "object") if view in config.views)


@contextmanager
def _collecting(errors: list[InputError]) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        errors.append(error)


def _place_all(
    drafts: Sequence[Draft],
    entry: int,
    config: Config,
    pixel_view: bool,
    headers: Headers,
    notes: list[str],
    errors: list[InputError],
) -> tuple[list[Scene], list[Draft]]:
    """The scenes, and the drafts that failed."""
    scenes: list[Scene] = []
    failed, checked = [], set()
    noted: dict[str, list[str]] = defaultdict(list)
    models: dict[Hashable, Scene] = {}
    for draft, key in zip(drafts, likenesses(drafts, headers, pixel_view), strict=True):
        if model := models.get(key):
            prediction, truth = draft.files.get("prediction"), draft.files.get("truth")
            scenes.append(
                model.named(
                    draft.id, prediction.scene if prediction else None, truth.scene if truth else None
                )
            )
            continue
        try:
            described = {role: headers.get(role, file.source) for role, file in draft.files.items()}
            folders = {role: found for role, found in described.items() if isinstance(found, RasterFolder)}
            for role, folder in folders.items():
                vouched = role == "image" or (role == "prediction" and config.scenes[entry].mosaic)
                if not vouched and folder.path not in checked:
                    folder.check_places_differ(role)
                    checked.add(folder.path)
            if folders:
                zones, remarks = place_with_folders(draft, entry, described, config, pixel_view)
                scenes += as_mosaic(draft.id, zones, [] if config.scenes[entry].mosaic else notes)
            else:
                scene, remarks = place_scene(draft, entry, described, config, pixel_view)
                scenes.append(scene)
                if key and not remarks:
                    models[key] = scene
        except InputError as error:
            errors += headers.errors((role, file.source) for role, file in draft.files.items()) or [error]
            failed.append(draft)
            continue
        for remark in remarks:
            noted[remark].append(draft.id)
    notes += [f"{listing(ids, 3)}: {remark}" for remark, ids in noted.items()]
    return scenes, failed


def _repeated_ids(scenes: Iterable[Scene]) -> Iterator[InputError]:
    if repeated := [name for name, count in Counter(scene.id for scene in scenes).items() if count > 1]:
        fix = "give each entry its own `id`; for a pattern it goes before each scene's"
        yield InputError("scenes", f"several scenes have the same id: {listing(repeated)}", fix)


def _check_polygons(key: str, source: Regions, scenes: Sequence[Scene], headers: Headers) -> None:
    """A sample's cells are read as regions are."""
    file = level_files(key, source)[0]
    if not is_vector(file.source):
        raise InputError(file.source.path, f"`{key}` is not a vector file", "give polygons with a name each")
    headers.load([("regions", file.source)])
    raise_all(list(_region_errors(key, file, scenes, headers)))


def _region_errors(
    key: str, regions: Vector, scenes: Sequence[Scene], headers: Headers
) -> Iterator[InputError]:
    header = headers.of_vector("regions", regions.source)
    if error := misplaced_key(key, regions.source):
        yield error
    yield from unmet_conditions([(key, regions.source, {regions.source.path: header})])
    if not (header.count or header.where_unmet):
        yield InputError(regions.source.path, "holds no regions", f"check `layer`, or remove `{key}`")
    for crs in {scene.grid.georef.crs for scene in scenes if scene.grid}:
        yield from georef_errors(regions, header, Georef(crs))
    if key == "regions":  # cells that lie elsewhere are named once the scored ones are known
        yield from regions_elsewhere(regions, header, scenes, headers)
