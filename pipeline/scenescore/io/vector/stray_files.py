"""The files of a folder that are not read. None that may be part of the input is passed over unseen."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress

import msgspec

from scenescore.config.schema import Source
from scenescore.errors import InputError
from scenescore.io.paths import suffix
from scenescore.io.vector.endings import LISTS, NOTES, RASTER_ENDINGS, format_by_name, is_packed
from scenescore.io.vector.guessing import format_by_contents, packed_error
from scenescore.io.vector.text_files import first_bytes

MOST_OPENED = 100  # of the files that aren't read. The rest are still named in a note
_MOST_LIST_BYTES = 16 << 20
_UNFINISHED = ".part", ".partial", ".crdownload", ".download", ".aria2"
_RANDOM_ENDING = re.compile(r"\.[0-9a-f]{8}")  # the AWS tools add one to a file until it is whole
_SIDECARS = {
    *(".shx", ".dbf", ".prj", ".cpg", ".qix", ".sbn", ".sbx", ".qmd", ".qml", ".qpj", ".csvt", ".crc", ".md"),
    *(".dat", ".map", ".id", ".ind", ".mid", ".xsd", ".gfs", ".gpkg-wal", ".gpkg-shm"),
}
_PAPERS = re.compile(r"(readme|licen[cs]e|notice|copying)(\.txt)?|.*\.(shp|aux)\.xml", re.IGNORECASE)
_KEYS_OF_SHAPES = re.compile(rb'"(coordinates|features|geometry|arcs|annotations|image_id|segmentation)"')
_CELLS_OF_SHAPES = re.compile(rb"polygon|wk[tb]|geom|x[\s_-]?min|[{<\0]", re.IGNORECASE)


def is_sidecar(path: str) -> bool:
    """Whether it belongs to a file of shapes, or to any data set, as a licence does."""
    return suffix(path.removesuffix(".gz")) in _SIDECARS or bool(_PAPERS.fullmatch(path.rpartition("/")[2]))


def check_finished(files: Iterable[str]) -> None:
    for file in files:
        if (ending := suffix(file)) in _UNFINISHED:
            raise InputError(file, "it is an unfinished download", "finish it, or delete it")
        if _RANDOM_ENDING.fullmatch(ending):
            whole = file[: -len(ending)]
            if format_by_name(whole) or suffix(whole) in RASTER_ENDINGS:
                fix = f"download {whole} again, and delete this file"
                raise InputError(file, "it is named as an unfinished download", fix)


def lists_among(source: Source, shards: Sequence[str]) -> set[str]:
    """The metadata and lists of contents that are named as shapes.

    A file that has the ending of a real shard is never one of them, since it may be a failed download.
    """
    by_ending = defaultdict(list)
    for shard in shards:
        by_ending[suffix(shard)].append(shard)
    groups = (by_ending[ending] for ending in LISTS if len(by_ending[ending]) < len(shards))
    found = {
        file
        for group in groups
        if len(group) <= MOST_OPENED and all(_holds_no_shapes(source, file) for file in group)
        for file in group
    }
    return found if len(found) < len(shards) else set()


def _holds_no_shapes(source: Source, path: str) -> bool:
    """False for an empty or broken file too, which its reader then reports."""
    with suppress(InputError, msgspec.DecodeError, RecursionError):
        if suffix(path) != ".json":
            text = first_bytes(path, 1 << 16)
            has_column = source.geometry_column and source.geometry_column.encode().lower() in text.lower()
            return bool(text) and not has_column and not _CELLS_OF_SHAPES.search(text)
        text = first_bytes(path, _MOST_LIST_BYTES)
        if b'"stac_version"' in text or not _KEYS_OF_SHAPES.search(text):  # STAC's outline is no building
            return bool(msgspec.json.decode(text))
    return False


def check_strays(source: Source, shards: Sequence[str], others: Sequence[str]) -> None:
    """Stop at a file that isn't read and may be a part of the layer, or what is left of one."""
    read, stems = set(shards), {_stem(file) for file in (*shards, *others) if format_by_name(file)}
    otherwise = "if it is no part of the layer, move it away"
    if len(endings := {suffix(shard) for shard in shards}) == 1 and "" not in endings:
        otherwise += f" or end the path in `*{endings.pop()}`"
    unknown = []
    for file in others:
        if suffix(file) in (".shx", ".dbf") and source.format in (None, "shp") and _stem(file) not in stems:
            raise InputError(file, "its Shapefile has no .shp file", f"restore that file; {otherwise}")
        if is_sidecar(file) or os.path.splitext(file)[0] in read:  # the latter is a shard's backup
            continue
        if is_packed(file):
            error = packed_error(file)
            raise InputError(file, error.cause, f"unpack it, and delete the packed file; {otherwise}")
        if format_by_name(file) in (None, "geojson", "csv") or suffix(file) in NOTES:
            unknown.append(file)
    for file in sorted(unknown, key=lambda file: bool(suffix(file)))[:MOST_OPENED]:
        found = format_by_contents(file)
        # With `format`, a file that is rightly named as another format is left out on purpose.
        if found and (found == source.format or not format_by_name(file) or suffix(file) in NOTES):
            cause = f"it holds shapes ({found}), but is not named so and would be left out"
            raise InputError(file, cause, f"give it the ending of its format; {otherwise}")


def _stem(path: str) -> str:
    return os.path.splitext(path.lower().removesuffix(".gz"))[0]
