"""Which of the files in a folder, or of those that a `*` matches, make up a layer."""

import re
from contextlib import suppress

from scenescore.config.schema import Source
from scenescore.errors import InputError, listing
from scenescore.io.folders import files_in, is_folder, is_glob
from scenescore.io.paths import suffix
from scenescore.io.session import once
from scenescore.io.vector.endings import (
    LISTS,
    NOTES,
    RASTER_ENDINGS,
    datasets_among,
    dota_class,
    format_by_name,
    main_files,
)
from scenescore.io.vector.header import PassedOver
from scenescore.io.vector.read_errors import reading
from scenescore.io.vector.stray_files import check_finished, check_strays, is_sidecar, lists_among
from scenescore.io.vector.where import hive_keys, mentions, passing

_PLACEHOLDER = re.compile(r"(?<!\{)\{\w+\}")
_BUILDINGS = re.compile(r"(?<![a-z])buildings?([_-]parts?)?(?=/|\.[^/]*$)", re.IGNORECASE)


def is_sharded(source: Source) -> bool:
    """Whether its files are read one by one. DOTA's results are read together, since they share scenes."""
    if source.data is not None or not once(is_many_files, source.path):
        return False
    return not (source.format in (None, "dota") and once(holds_dota_results, source.path))


def is_many_files(path: str) -> bool:
    return is_glob(path) or (suffix(path) != ".gdb" and is_folder(path))


def holds_dota_results(path: str) -> bool:
    """Whether it is a file of them, or has some and no other shapes than the zip that is handed in."""
    if not once(is_many_files, path):
        return bool(dota_class(path))
    with reading(path):
        files = files_in(path)
    return any(map(dota_class, files)) and all(suffix(file) in (".zip", *LISTS) for file in main_files(files))


def holds_shapes(path: str) -> bool:
    """For a path whose ending doesn't tell: whether it is a folder of shapes, or matches files of them."""
    path = _PLACEHOLDER.sub("*", path)
    try:
        files = datasets_among(files_in(path)) if once(is_many_files, path) else []
    except (InputError, OSError):  # the reader that is then tried reports it
        return False
    endings = {suffix(file) for file in files if format_by_name(file)}
    if any(suffix(file) in RASTER_ENDINGS or ".zarr/" in file for file in files):
        return bool(endings.difference(NOTES, LISTS))
    return bool(endings) and not any(file.endswith("/zarr.json") for file in files)


def shard_paths(source: Source) -> tuple[list[str], PassedOver]:
    """The files to read, in the order that numbers them, and those to name in a note."""
    path = source.path
    with reading(path):
        files = datasets_among(files_in(path))
    check_finished(files)
    shards = main_files(files)
    if source.format:
        named = [file for file in files if format_by_name(file) == source.format]
        shards = named or [file for file in files if not is_sidecar(file)]
        shards += [file for file in files if named and not suffix(file) and not is_sidecar(file)]
    elif shards and (rasters := [file for file in files if suffix(file) in RASTER_ENDINGS]):
        cause = f"it holds both shapes and rasters, such as {shards[0]} and {rasters[0]}"
        raise InputError(path, cause, f"end the path in `*{suffix(shards[0])}` or `*{suffix(rasters[0])}`")
    if source.format in ("voc", "yolo", "dota", "labelme") or (
        not shards and any(map(format_by_name, files))
    ):
        raise per_image_error(source, next(filter(format_by_name, files), path))
    if not shards:
        cause = f"it has no file of shapes, but {listing(files, 3)}" if files else "it matches no file"
        raise InputError(path, cause, "check the path, or set `format` if the files' names don't tell it")
    lists = lists_among(source, shards)
    shards, others = sorted(set(shards) - lists), sorted(set(files) - set(shards))
    check_strays(source, shards, others)
    wanted = _meeting_where(source, shards)
    kept = _of_one_type(source, wanted)
    return kept, {
        "not named as the layer's files are": tuple(file for file in others if not is_sidecar(file)),
        "holding no shapes": tuple(sorted(lists)),
        "building parts, which lie within buildings": tuple(sorted(set(wanted) - set(kept))),
    }


def per_image_error(source: Source, example: str) -> InputError:
    pattern = f"{example.rpartition('/')[0]}/{{id}}{suffix(example)}"
    fix = f"write `{pattern}` to make each file a scene"
    if suffix(example) not in NOTES:
        fix += "; if they are parts of one layer, set `crs`, or `crs: none` and `scene_column: none`"
    return InputError(source.path, "its files have no CRS, so each may annotate another image", fix)


def _meeting_where(source: Source, files: list[str]) -> list[str]:
    """Without the files that a `where` on hive keys alone rules out."""
    if not source.where:
        return files
    ruled_out = set()
    for folder, file in {file.rpartition("/")[0]: file for file in files}.items():
        with suppress(InputError):  # the condition names columns too, so the rows decide
            shard = source.model_copy(update={"path": file})
            if any(mentions(source, key) for key in hive_keys(file)) and not passing(shard, {}, 1)[0]:
                ruled_out.add(folder)
    # If none is left, one file shows that no feature meets the condition.
    return [file for file in files if file.rpartition("/")[0] not in ruled_out] or files[:1]


def _of_one_type(source: Source, files: list[str]) -> list[str]:
    """Overture keeps each type of feature in a hive folder. Building parts repeat their building's area."""
    keys = {file: hive_keys(file) for file in files}
    types = {found["type"] for found in keys.values() if "type" in found}
    if mentions(source, "type"):
        return files
    if len(types) < 2:
        return _without_parts(files)
    if types == {"building", "building_part"}:
        return [file for file in files if keys[file].get("type") != "building_part"]
    if "building_part" in types or any("theme" in found for found in keys.values()):
        cause = f"it holds several types of features: {listing(sorted(types))}"
        raise InputError(source.path, cause, "name the folder of one, or set `where: type = 'building'`")
    return files


def _without_parts(files: list[str]) -> list[str]:
    """Without a folder or file called `building_part` that lies beside one called `building`."""
    wholes: set[str] = set()
    parts: dict[str, set[str]] = {}
    for file in files:
        for found in _BUILDINGS.finditer(file):
            (parts.setdefault(file, set()) if found[1] else wholes).add(file[: found.start()])
    return [file for file in files if wholes.isdisjoint(parts.get(file, ()))]
