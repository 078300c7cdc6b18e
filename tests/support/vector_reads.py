"""Short ways to read a vector input in tests."""

import pytest
import shapely

from scenescore.config.schema import Source
from scenescore.errors import InputError
from scenescore.geometry.geos import to_geos
from scenescore.io.vector import native_georef, read_features, read_header
from scenescore.io.vector.vector import Vector


def header(path, **keys):
    return read_header(Source(path=path, **keys))


def read(path, *, georef=None, bounds=None, scene=None, image=None, class_ids=(), **keys):
    vector = Vector(Source(path=path, **keys), scene, image, class_ids)
    return read_features(vector, georef or native_georef(vector), bounds)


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
