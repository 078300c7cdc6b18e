"""The raster files' statistics, input by input: run the checks on them, and say how each input was read."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain, islice
from typing import Literal

from scenescore.config.schema import Config
from scenescore.engine.evidence import Evidence
from scenescore.engine.input_notes import unlisted_class_notes
from scenescore.engine.raster_stats import end_values
from scenescore.engine.value_checks import (
    File,
    fill_faults,
    hidden_background_faults,
    hidden_building_faults,
    kind_faults,
    label_faults,
    lossy_faults,
)
from scenescore.errors import InputError, listing, raise_all
from scenescore.pixels.units import Units, decide_units

MOST_FAULTS = 5  # one key usually mends all the files of an input


@dataclass(frozen=True)
class RasterReading:
    """How one input's rasters were read."""

    kind: Literal["scores", "mask", "labels", "instances"]
    pixels: int
    ignored_pixels: int  # by its own markers or gaps


def check_labels(config: Config, evidence: Evidence) -> None:
    """The checks that may stop a scan before it ends."""
    _raise(chain.from_iterable(map(label_faults, _by_input(config, evidence).values())))


def check_values(config: Config, evidence: Evidence) -> Units:
    """Check a whole scan, and decide its units. Each step relies on those before it having passed."""
    inputs = _by_input(config, evidence).values()
    predictions = [file for files in inputs for file in files if file.role == "prediction"]
    for check in (label_faults, lossy_faults, hidden_building_faults):
        _raise(chain.from_iterable(map(check, inputs)))
    truths = [files for files in inputs if files[0].role == "truth"]
    _raise(chain.from_iterable(map(fill_faults, [predictions, *truths])))
    _raise(kind_faults(predictions))
    units = decide_units(evidence.spans)
    _raise(hidden_background_faults(list(chain(*inputs)), units))
    return units


def raster_readings(config: Config, evidence: Evidence) -> dict[tuple[int, str], RasterReading]:
    return {
        key: RasterReading(
            _kind(files), sum(file.stats.pixels for file in files), sum(file.stats.ignored for file in files)
        )
        for key, files in _by_input(config, evidence).items()
    }


def unlisted_label_notes(config: Config, evidence: Evidence) -> list[str]:
    """Name the labels that count as background: with `classes`, or where no listed label occurs."""
    notes, names_by_role = [], {"truth": set[str](), "prediction": set[str]()}
    for (_, role), files in _by_input(config, evidence).items():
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


def _kind(files: list[File]) -> Literal["scores", "mask", "labels", "instances"]:
    first = files[0]
    if first.source.kind in ("scores", "instances"):
        return first.source.kind
    if first.stats.as_labels:
        return "labels" if first.stats.is_listed else "mask"
    values = {value for file in files for value in file.stats.values} - {0}
    return "mask" if first.stats.as_stored and values in ({1}, {255}, set()) else "scores"


def _by_input(config: Config, evidence: Evidence) -> dict[tuple[int, str], list[File]]:
    inputs: dict[tuple[int, str], list[File]] = {}
    for entry, role, path in sorted(evidence.rasters):
        file = File(path, role, getattr(config.scenes[entry], role), evidence.rasters[entry, role, path])
        inputs.setdefault((entry, role), []).append(file)
    return inputs


def _raise(faults: Iterable[InputError]) -> None:
    raise_all(islice(faults, MOST_FAULTS))
