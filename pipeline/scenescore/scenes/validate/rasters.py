"""The raster files' statistics, input by input: run the checks on them, and say how each input was read."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain, islice
from operator import attrgetter
from typing import Literal

from scenescore.config.schema import Config
from scenescore.errors import InputError, listing, raise_all
from scenescore.pixel.units import Units, decide_units
from scenescore.scenes.validate.classes import unlisted_class_notes
from scenescore.scenes.validate.coarse_pixels import hidden_zero_errors
from scenescore.scenes.validate.input_stats import InputStats
from scenescore.scenes.validate.raster_kinds import kind_errors
from scenescore.scenes.validate.raster_markers import hidden_background_errors, hidden_building_errors
from scenescore.scenes.validate.raster_stats import end_values
from scenescore.scenes.validate.raster_values import RasterFile, fill_errors, label_errors, lossy_errors

MOST_ERRORS = 5  # one key usually mends all the files of an input


@dataclass(frozen=True)
class RasterReading:
    """How one input's rasters were read."""

    kind: Literal["scores", "mask", "labels", "instances", "fraction"]
    pixels: int
    ignored_pixels: int  # by its own markers or gaps


def check_labels(config: Config, input_stats: InputStats) -> None:
    """The checks that may stop a scan before it ends."""
    _raise(chain.from_iterable(map(label_errors, _by_input(config, input_stats).values())))


def check_values(config: Config, input_stats: InputStats) -> Units:
    """Check a whole scan, and decide its units. Each step relies on those before it having passed."""
    every = _by_input(config, input_stats).values()
    # Fractions have one reading, and their range is checked as they are read.
    _raise(chain.from_iterable(hidden_zero_errors(of) for of in every if of[0].source.kind == "fraction"))
    inputs = [files for files in every if files[0].source.kind != "fraction"]
    predictions = [file for files in inputs for file in files if file.role == "prediction"]
    for check in (label_errors, lossy_errors, hidden_building_errors):
        _raise(chain.from_iterable(map(check, inputs)))
    truths = [files for files in inputs if files[0].role == "truth"]
    _raise(chain.from_iterable(map(fill_errors, [predictions, *truths])))
    _raise(kind_errors(predictions))
    units = decide_units(input_stats.spans)
    _raise(hidden_background_errors(list(chain(*inputs)), units))
    return units


def raster_readings(config: Config, input_stats: InputStats) -> dict[tuple[int, str], RasterReading]:
    return {
        key: RasterReading(
            _kind(files), sum(file.stats.pixels for file in files), sum(file.stats.ignored for file in files)
        )
        for key, files in _by_input(config, input_stats).items()
    }


def unlisted_label_notes(config: Config, input_stats: InputStats) -> list[str]:
    """Name the labels that count as background: with `classes`, or where no listed label occurs."""
    notes, names_by_role = [], {"truth": set[str](), "prediction": set[str]()}
    for (_, role), files in _by_input(config, input_stats).items():
        if (
            role not in names_by_role
            or not files[0].stats.is_listed
            or any(file.stats.lossy for file in files)
        ):
            continue
        values = end_values(value for file in files for value in file.stats.values)
        names = [f"#{int(value):06x}" if files[0].stats.is_coloured else f"{value:g}" for value in values]
        if config.classes:
            names_by_role[role].update(f"label {name}" for name in names)
        elif names and not any(file.stats.high > 0 for file in files):
            notes.append(f"the {role} holds none of its `values`, and {listing(names)} count as background")
    return notes + unlisted_class_notes(config.classes or (), names_by_role)


def _kind(files: list[RasterFile]) -> Literal["scores", "mask", "labels", "instances", "fraction"]:
    first = files[0]
    if first.source.kind in ("scores", "instances", "fraction"):
        return first.source.kind
    if first.stats.as_labels:
        return "labels" if first.stats.is_listed else "mask"
    values = {value for file in files for value in file.stats.values} - {0}
    return "mask" if first.stats.as_stored and values in ({1}, {255}, set()) else "scores"


def _by_input(config: Config, input_stats: InputStats) -> dict[tuple[int, str], list[RasterFile]]:
    inputs: dict[tuple[int, str], list[RasterFile]] = defaultdict(list)
    for (entry, role, path), stats in input_stats.rasters.items():
        inputs[entry, role].append(RasterFile(path, role, getattr(config.scenes[entry], role), stats))
    return {key: sorted(inputs[key], key=attrgetter("path")) for key in sorted(inputs)}


def _raise(errors: Iterable[InputError]) -> None:
    raise_all(islice(errors, MOST_ERRORS))
