"""The headers of a run's files.

Each is read once, many at a time, and an error is kept until it is asked for.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from itertools import chain
from operator import itemgetter
from typing import Any

from scenescore.config.schema import Source
from scenescore.errors import InputError, listing, raise_all
from scenescore.io.paths import is_url
from scenescore.io.raster import Raster, describe_raster
from scenescore.io.vector import VectorHeader, is_vector, read_header
from scenescore.io.vector.guessing import why_no_raster
from scenescore.io.vector.header import PassedOver
from scenescore.io.vector.rows import no_polygon
from scenescore.scenes.raster_folders import RasterFolder, is_raster_folder, join_folder, rasters_in

# Takes a function, its tasks, and whether they are long: they wait for a server, or read a large file.
MapInParallel = Callable[[Callable[[Any], Any], Sequence[Any], bool], Iterable[Any]]
Described = Raster | RasterFolder | VectorHeader
Use = tuple[str, Source]  # a role, such as truth, and the file that plays it

# A local header takes about as long as scheduling a task does. A remote one is mostly waiting.
LOCAL_FILES_PER_TASK, URLS_PER_TASK = 128, 4
FEW_FILES, LARGE_FILE_BYTES = 16, 8 << 20


def in_this_thread(function: Callable[[Any], Any], tasks: Sequence[Any], are_long: bool) -> Iterable[Any]:
    return map(function, tasks)


class Headers:
    def __init__(self, classes: tuple[str, ...], map_in_parallel: MapInParallel) -> None:
        self._describe_all = partial(_describe_all, classes)
        self._map = map_in_parallel
        self._known: dict[Hashable, Described | InputError] = {}

    def load(self, uses: Iterable[Use]) -> None:
        distinct = {(role, id(source)): (role, source) for role, source in uses}.values()
        by_role = sorted(distinct, key=itemgetter(0))  # one kind of file after another is read faster
        wanted = {key: use for use in by_role if (key := _key(*use)) not in self._known}
        if folders := {key: use for key, use in wanted.items() if _is_folder(*use)}:
            self._load_folders(folders)
            wanted = {key: use for key, use in wanted.items() if key not in self._known}
        # Arrays stay here, since a worker would be sent a copy.
        here = {key: use for key, use in wanted.items() if use[1].data is not None}
        self._known.update(zip(here, self._describe_all(list(here.values())), strict=True))
        files = [use for key, use in wanted.items() if key not in here]
        if files:
            remote = any(is_url(source.path) for _, source in files)
            large = len(files) <= FEW_FILES and sum(_is_large(source) for _, source in files) > 1
            step = URLS_PER_TASK if remote else 1 if large else LOCAL_FILES_PER_TASK
            batches = [files[start : start + step] for start in range(0, len(files), step)]
            results = chain.from_iterable(self._map(self._describe_all, batches, remote or large))
            self._known.update(zip((key for key in wanted if key not in here), results, strict=True))

    def _load_folders(self, folders: dict[Hashable, Use]) -> None:
        files: dict[Hashable, list[Use]] = {}
        passed_over: dict[Hashable, PassedOver] = {}
        for key, (role, source) in folders.items():
            try:
                rasters, passed_over[key] = rasters_in(source)
                files[key] = [(role, file) for file in rasters]
            except InputError as error:
                self._known[key] = error
        self.load(chain.from_iterable(files.values()))
        for key, uses in files.items():
            try:
                raise_all(self.errors(uses))
                pieces = [piece for use in uses if isinstance(piece := self.get(*use), Raster)]
                self._known[key] = join_folder(folders[key][1].path, pieces, passed_over[key])
            except InputError as error:
                self._known[key] = error

    def get(self, role: str, source: Source) -> Described:
        """The header of a file that was loaded. Raises its error, if it has one."""
        if isinstance(found := self._known[_key(role, source)], InputError):
            raise found.with_traceback(None)
        return found

    def get_or_error(self, role: str, source: Source) -> Described | InputError:
        return self._known[_key(role, source)]

    def passed_over_notes(self) -> list[str]:
        """The files of all the folders that were loaded which are not read."""
        paths: dict[str, set[str]] = defaultdict(set)
        for found in self._known.values():
            if isinstance(found, VectorHeader | RasterFolder):
                for reason, files in found.passed_over.items():
                    paths[reason].update(files)
        return [
            f"{listing(sorted(files), 5)}: passed over as {reason}"
            for reason, files in paths.items()
            if files
        ]

    def errors(self, uses: Iterable[Use]) -> list[InputError]:
        return [found for use in uses if isinstance(found := self._known[_key(*use)], InputError)]

    def of_vector(self, role: str, source: Source) -> VectorHeader:
        header = self.get(role, source)
        assert isinstance(header, VectorHeader)
        return header


def _key(role: str, source: Source) -> Hashable:
    keys = vars(source)
    if source.values is not None:  # a dict of labels has no hash
        keys = keys | {"values": str(source.values)}
    return role, tuple(keys.values())


def _is_large(source: Source) -> bool:
    """Whether it is a local file of shapes that may take long to read for its header."""
    path = source.path
    return os.path.isfile(path) and os.path.getsize(path) > LARGE_FILE_BYTES and is_vector(source)


def _is_folder(role: str, source: Source) -> bool:
    try:
        return role != "regions" and is_raster_folder(source)
    except InputError:  # describing it fails in the same way, and keeps the error
        return False


def _describe_all(classes: tuple[str, ...], uses: list[Use]) -> list[Described | InputError]:
    return [_describe(classes, role, source) for role, source in uses]


def _describe(classes: tuple[str, ...], role: str, source: Source) -> Described | InputError:
    holds_shapes = is_vector(source)
    if holds_shapes and role == "image":
        return InputError(source.path, "`image` holds shapes", "give the imagery as a raster")
    try:
        if holds_shapes:
            header = read_header(source)
            return (
                no_polygon(source.path) if header.points and role not in ("prediction", "truth") else header
            )
        names = classes if role in ("prediction", "truth") else ()
        return describe_raster(source, classes=len(names), backdrop=role == "image", class_names=names)
    except InputError as error:
        misnamed = not holds_shapes and "can't be read as a raster" in error.cause and not source.format
        return (why_no_raster(source.path) if misnamed else None) or error
