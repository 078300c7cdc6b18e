"""Short ways to read a vector input in tests."""

import pytest
import shapely

from scenescore.config.schema import Source
from scenescore.errors import InputError
from scenescore.grid.geos import to_geos
from scenescore.inputs.scene import Vector
from scenescore.inputs.vectors import describe, native_frame, read_features


def header(path, **keys):
    return describe(Source(path=path, **keys))


def read(path, *, frame=None, bounds=None, scene=None, image=None, class_ids=(), **keys):
    vector = Vector(Source(path=path, **keys), scene, image, class_ids)
    return read_features(vector, frame or native_frame(vector), bounds)


def refusal(path, **keys):
    """The message that reading it gives, which has to name the file."""
    with pytest.raises(InputError) as caught:
        read(path, **keys)
    assert caught.value.where == str(path)
    return f"{caught.value.cause} {caught.value.fix}"


def areas(features):
    return shapely.area(to_geos(features.shapes)).tolist()


def saved(path, text, encoding="utf-8"):
    path.write_bytes(text.encode(encoding))
    return path
