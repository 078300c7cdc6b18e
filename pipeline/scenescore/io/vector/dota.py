"""DOTA text: an image's labels, or a class's results on all images. Objects are four corners in pixels."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from scenescore.config.schema import Source
from scenescore.errors import InputError, listing
from scenescore.io.folders import files_in
from scenescore.io.vector.columns import as_number, objects, pick_columns
from scenescore.io.vector.endings import dota_class
from scenescore.io.vector.header import Layer, VectorHeader
from scenescore.io.vector.limits import MAX_ANNOTATION_BYTES, MAX_RESULTS_BYTES
from scenescore.io.vector.loaded import load, load_nothing, with_classes_found
from scenescore.io.vector.read_errors import reading
from scenescore.io.vector.rows import BATCH_ROWS, Rows, ring_shapes
from scenescore.io.vector.shard_files import holds_dota_results, is_many_files
from scenescore.io.vector.stray_files import check_finished, is_sidecar
from scenescore.io.vector.text_lines import Line, numbers_in, read_lines

_HEADER = VectorHeader(in_pixels=True, outline_format=True)
_HEADING = re.compile(r"(imagesource|gsd|acquisition)\b", re.IGNORECASE)
_MARKS = 0, 1, 2  # DOTA's kit marks with 2 what it cuts while tiling, and scores that as difficult
_RESULT = "`image score x1 y1 … x4 y4`"


def open_layer(source: Source) -> Layer:
    if not holds_dota_results(source.path):
        return load_lines(source, list(read_lines(source.path, MAX_ANNOTATION_BYTES)))
    files = files_in(source.path) if is_many_files(source.path) else [source.path]
    check_finished(files)
    classes = {file: name for file in sorted(files) if (name := dota_class(file))}
    for name, count in Counter(classes.values()).items():
        if count > 1:
            cause = f"it has several files of one class: {listing(f for f in classes if classes[f] == name)}"
            raise InputError(source.path, cause, "name the folder of one set of results")

    def batches() -> Iterator[Rows]:
        first = 0
        for file, name in classes.items():
            with reading(file):
                rest = read_lines(file, MAX_RESULTS_BYTES)
            while lines := list(islice(rest, BATCH_ROWS)):
                yield _results(file, lines, first, name)
                first += len(lines)

    others = tuple(file for file in files if file not in classes and not is_sidecar(file))
    header = replace(_HEADER, passed_over={"not named as DOTA's results are": others})
    return load(source, header, pick_columns(source, ["image", "score", "class"], ["image"]), batches())


def fits(first: Line) -> bool:
    """Whether a file that begins so is DOTA's. A line of YOLO has no word but its class, and no pixels."""
    cells = first.cells
    if _HEADING.match(cells[0]) or _is_result(first):
        return True
    return len(cells) >= 9 and not _is_word(cells[7]) and _is_word(cells[8]) and cells[8][0].isalpha()


def load_lines(source: Source, lines: Sequence[Line]) -> Layer:
    """A file whose name gives no class."""
    if lines and _is_result(lines[0]):
        columns = pick_columns(source, ["image", "score"], ["image"])
        return load(source, _HEADER, columns, [_results(source.path, lines, 0, "")])
    lines = [line for line in lines if not _HEADING.match(line.cells[0])]
    return _load_labels(source, lines) if lines else load_nothing(_HEADER)


def _is_word(cell: str) -> bool:
    return math.isnan(as_number(cell)) and cell.lower() != "nan"


def _is_result(line: Line) -> bool:
    cells = line.cells
    return len(cells) == 10 and _is_word(cells[0]) and any(as_number(cell) > 2 for cell in cells[2:9])


def _corners(path: str, lines: Sequence[Line], first_cell: int, ids: np.ndarray, values: dict) -> Rows:
    xy = numbers_in(path, lines, slice(first_cell, first_cell + 8)).reshape(-1, 2)
    return Rows(ring_shapes(xy, np.full(len(lines), 4)), ids, values)


def _results(path: str, lines: Sequence[Line], first: int, name: str) -> Rows:
    for line in lines:
        if len(line.cells) != 10:
            raise line.wrong_count(path, f"write {_RESULT}, with no blank in the image's name")
    values = {
        "image": objects(line.cells[0] for line in lines),
        "score": numbers_in(path, lines, slice(1, 2)),
        "class": np.full(len(lines), name, object),
    }
    return _corners(path, lines, 2, np.arange(first, first + len(lines)), values)


def _load_labels(source: Source, lines: Sequence[Line]) -> Layer:
    path, scored = source.path, (source.score_column or "").lower() == "last"
    for line in lines:
        if len(line.cells) not in (9 + scored, 10):
            last = "score" if scored else "difficult"
            raise line.wrong_count(path, f"write `x1 y1 … x4 y4 class {last}`, with no blank in the class")
    values = {"class": objects(line.cells[8] for line in lines)}
    rows = _corners(path, lines, 0, np.arange(len(lines)), values)
    tenth = numbers_in(path, [Line(number, [*cells, "0"]) for number, cells in lines], slice(9, 10))
    if scored:
        values["score"], source = tenth, source.model_copy(update={"score_column": "score"})
    elif (odd := ~np.isin(tenth, _MARKS)).any():
        number = lines[int(odd.argmax())].number
        cause = f"line {number} ends in {tenth[odd][0]:g}, where `difficult` is 0, 1 or 2"
        fix = (
            "correct it; on a prediction, set `score_column: last` if that is a score, "
            f"and name a file of {_RESULT} Task1_<class>.txt"
        )
        raise InputError(path, cause, fix)
    else:
        values["difficult"], rows.extras["difficult"] = tenth, tenth > 0
    return with_classes_found(load(source, _HEADER, pick_columns(source, list(values)), [rows]))
