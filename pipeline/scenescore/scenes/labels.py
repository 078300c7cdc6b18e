"""Reading a raster as its config says: what its markers mean, and which of its labels are buildings."""

from collections.abc import Sequence
from functools import reduce
from itertools import chain

import numpy as np

from scenescore.config.schema import Source
from scenescore.errors import InputError, listing
from scenescore.geometry.grid import Window
from scenescore.geometry.masks import both, inside
from scenescore.io.raster import Raster, label_number, read_window
from scenescore.pixel.counting import RasterTile
from scenescore.pixel.sharing import map_shared

LOSSY_CUT = 128  # compression blurs a mask of 0 and 255, and the value halfway restores it
_FEW_CLASSES = 16


def class_labels(source: Source, classes: Sequence[str] | None) -> list[tuple[float, ...]] | None:
    """Each class's labels in a raster of one band. None means that any nonzero value is a building."""
    values = source.values
    groups: list[tuple[float | str, ...]]
    if not classes and isinstance(values, dict):
        groups = [tuple(label for labels in values.values() for label in labels)]
    elif not classes or (len(classes) == 1 and not isinstance(values, dict)):
        if not isinstance(values, tuple):
            return None
        groups = [values]
    elif source.kind == "instances":
        cause = "it has one band of object ids, which don't say to which of the `classes` an object belongs"
        raise InputError(source.path, cause, "give it one `band` of ids for each class")
    elif isinstance(values, dict) and set(classes) <= set(values):
        groups = [values[name] for name in classes]
    elif isinstance(values, tuple) and len(values) == len(classes):
        groups = [(label,) for label in values]
    elif values is None and all(name.isdecimal() for name in classes):
        groups = [(int(name),) for name in classes]
    else:
        example = listing((f"{name}: {label}" for label, name in enumerate(classes, 1)), 3)
        raise InputError(
            source.path,
            "it has one band, and nothing says which of its values means each of the `classes`",
            f"give it `values: {{{example}}}`, or one `band` for each class",
        )
    return [tuple(map(label_number, labels)) for labels in groups]


def listed_labels(raster: Raster, classes: Sequence[str] | None) -> list[tuple[float, ...]] | None:
    """The labels of each class, or those that mean building in every band if each class has a band."""
    return class_labels(raster.source, classes if len(raster.picked) == 1 else None)


def holds_labels(raster: Raster, classes: Sequence[str] | None) -> bool:
    """Whether a prediction holds labels or ids, and not scores."""
    source = raster.source
    if source.kind == "scores" and len(raster.picked) < len(classes or ()):
        cause = "it has `kind: scores`, and fewer bands than there are `classes`"
        raise InputError(source.path, cause, "give it one `band` of scores for each class")
    if source.kind:
        return source.kind not in ("scores", "fraction")
    return source.values is not None or len(raster.picked) < len(classes or ())


def read_layer(raster: Raster, window: Window) -> RasterTile:
    """The stored values, with `nodata_means` applied to the valid pixels."""
    values, valid, extent = read_window(raster, window)
    means = raster.source.nodata_means
    if raster.zero_is_nodata and means == "ignore":
        valid = both(valid, np.asarray(values.any(axis=0)))
    marked = None if valid is None else inside(~valid, extent)
    if marked is not None and not marked.any():
        marked = None
    return RasterTile(values, extent if means == "background" else valid, marked)


def read_labels(raster: Raster, window: Window, classes: Sequence[str] | None) -> RasterTile:
    """A layer with a mask for each class, from one band of labels or from a band for each class."""
    source = raster.source
    if source.kind == "scores":
        cause = "it has `kind: scores`, but only a prediction holds scores"
        raise InputError(source.path, cause, "set `kind: labels` or `kind: instances`")
    layer, labels = read_layer(raster, window), listed_labels(raster, classes)
    if labels and source.nodata == "auto" and not (source.values or source.nodata_means):
        _check_class_numbers(raster, labels)
    if raster.lossy:
        masks = _lossy_masks(layer.values, source, labels)
    elif labels is None:
        masks = [band != 0 for band in layer.values]
    else:
        masks = [mask for band in layer.values for mask in _label_masks(band, labels)]
    shown = layer.valid if layer.marked is None else inside(~layer.marked, layer.valid)
    return RasterTile(
        layer.values, layer.valid, layer.marked, map_shared(lambda mask: inside(mask, shown), masks)
    )


def _check_class_numbers(raster: Raster, labels: list[tuple[float, ...]]) -> None:
    if hidden := set(chain(*raster.nodata)).intersection(chain(*labels)):
        cause = f"{min(hidden):g} is both one of the `classes` and its nodata, so that class would be ignored"
        raise InputError(raster.source.path, cause, "set `nodata: none`, or take it out of `classes`")


def _label_masks(band: np.ndarray, labels: list[tuple[float, ...]]) -> list[np.ndarray]:
    """A mask for each class. Among many, those that are absent share one."""
    if len(labels) <= _FEW_CLASSES or band.dtype.kind == "f":  # a float label is rounded to the band's type
        return [_has_label(band, group) for group in labels]
    values, empty = band.ravel(), np.zeros(band.shape, bool)
    present = set(np.unique(values[np.append(True, values[1:] != values[:-1])]).tolist())  # by runs
    return [empty if present.isdisjoint(group) else _has_label(band, group) for group in labels]


def _has_label(band: np.ndarray, labels: Sequence[float]) -> np.ndarray:
    # As whole numbers, labels compare in the band's own type and not as float64.
    whole = (int(label) if float(label).is_integer() else label for label in labels)
    return reduce(np.logical_or, (band == label for label in whole))


def _lossy_masks(
    bands: np.ndarray, source: Source, labels: list[tuple[float, ...]] | None
) -> list[np.ndarray]:
    if source.kind == "instances" or labels not in (None, [(255,)], [(0,)]):
        raise lossy_labels_error(source.path)
    return [band < LOSSY_CUT if labels == [(0,)] else band >= LOSSY_CUT for band in bands]


def lossy_labels_error(path: str) -> InputError:
    return InputError(
        path,
        "its lossy compression (JPEG or the like) has changed its labels, and only a mask of 0 and 255 can "
        "be restored from that",
        "export the labels again as PNG, or as a GeoTIFF with lossless compression",
    )
