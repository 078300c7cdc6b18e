"""Reading vector and annotation files as valid polygons in a scene's coordinates."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from scenescore.config.schema import ObjectOptions, Source
from scenescore.geometry.features import Features, concat_features, no_features
from scenescore.geometry.grid import Georef
from scenescore.geometry.polygons import Bounds, starts_of
from scenescore.io.session import once
from scenescore.io.vector.formats import is_vector, layer_header, open_layer, reading_key, release_layer
from scenescore.io.vector.header import AS_WRITTEN, VectorHeader
from scenescore.io.vector.loaded import Loaded
from scenescore.io.vector.parts import LayerPart, read_batches, read_part, split_layer
from scenescore.io.vector.placing import (
    after_shift,
    as_meant,
    before_shift,
    georef_beside,
    georef_of_file,
    layer_features,
)
from scenescore.io.vector.points import NoPolygon, PointSource, for_points
from scenescore.io.vector.reprojection import place
from scenescore.io.vector.shard_files import is_sharded
from scenescore.io.vector.shard_ids import shard_of, with_shard_ids
from scenescore.io.vector.shard_repeats import repeats_across_shards
from scenescore.io.vector.shards import open_shards
from scenescore.io.vector.vector import Vector

__all__ = [
    "LayerPart",
    "Vector",
    "VectorHeader",
    "after_shift",
    "check_georef",
    "is_vector",
    "native_georef",
    "read_batches",
    "read_features",
    "read_header",
    "read_part",
    "read_scenes",
    "release_layer",
    "repeats_across_shards",
    "shard_of",
    "source_to_compare",
    "split_layer",
]


def read_header(source: Source) -> VectorHeader:
    """The file's header. A large file with an index or row groups is not loaded for it."""
    of_points = once(_inputs_of_points)
    if not (isinstance(source, PointSource) or (of_points and reading_key(source) in of_points)):
        try:
            return _header(source)
        except NoPolygon:
            of_points.add(reading_key(source))
    return replace(_header(for_points(source)), points=True)


def _inputs_of_points() -> set[Hashable]:
    """Those that a session has found to have no polygon, which takes a whole read."""
    return set()


def _header(source: Source) -> VectorHeader:
    return open_shards(source).header if is_sharded(source) else layer_header(source)


def native_georef(vector: Vector) -> Georef:
    """The georef of the file's coordinates. Annotations in pixels have their image's."""
    return georef_of_file(vector, read_header(vector.source))


def check_georef(vector: Vector, georef: Georef) -> None:
    """Refuse shapes that can't be placed in `georef`, because only one of the two has a CRS."""
    georef_beside(vector, read_header(vector.source), georef)


def source_to_compare(source: Source, options: ObjectOptions) -> Source:
    """The input as the object view reads it. A COCO file may state both a box and a segmentation."""
    header, column = read_header(source), None
    if header.points:
        return for_points(source)
    if options.geometry == "box" or (options.geometry == "auto" and options.protocol == "coco"):
        column = "bbox" if header.is_segmented and not source.geometry_column else None
    elif options.geometry == "mask" and options.protocol == "coco":
        # Any repair would change the pixels that COCO's rule gives.
        column = AS_WRITTEN if header.is_segmented and header.has_outlines else None
    return source.model_copy(update={"geometry_column": column}) if column else source


def read_features(vector: Vector, georef: Georef, bounds: Bounds | None = None) -> Features:
    """Valid polygons in `georef`, in file order: all, or those whose bounds intersect `bounds`.

    Thread safe.
    """
    if not is_sharded(vector.source):
        return layer_features(open_layer(vector.source), vector, georef, bounds)
    layer, batches = open_shards(vector.source), []
    for number in layer.near(georef, bounds and before_shift(bounds, vector, georef)):
        shard = replace(vector, source=layer.files[number].source)
        features = layer_features(layer.layer(number, bounds is not None), shard, georef, bounds)
        batches.append(with_shard_ids(shard.source, number, features))
    return concat_features(batches)


def read_scenes(vector: Vector, names: Sequence[str | None], georef: Georef) -> tuple[Features, np.ndarray]:
    """The features of several scenes of one file, scene after scene, and the offsets at which each begins.

    None stands for a scene that has none.
    """
    layer = open_layer(vector.source)
    if not isinstance(layer, Loaded) or layer.header.scene_names is None:
        parts = [read_features(vector.of_scene(name), georef) if name else no_features() for name in names]
        return concat_features(parts), starts_of(np.array(list(map(len, parts))))
    features, starts = layer.select_scenes(names)
    native = georef_beside(vector, layer.header, georef)
    if native != georef:
        features = replace(features, shapes=features.shapes.as_floats())
    features = as_meant(features, vector, layer.header, native, starts)
    return place(vector.source.path, features, native, georef), starts
