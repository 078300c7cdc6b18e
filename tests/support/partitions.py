"""Making a few hundred shapes take the road of a country's: read in parts, on disk, matched in partitions."""

import pytest

from scenescore.stages import scan
from scenescore.stages.match import gathering, large_scenes, partitions


def use_partitions(monkeypatch, objects):
    """Each task gets about this many objects."""
    monkeypatch.setattr(gathering, "LARGE_SCENE", 1)
    monkeypatch.setattr(partitions, "FEWEST_OBJECTS", objects)
    monkeypatch.setattr(partitions, "MOST_OBJECTS", objects)
    monkeypatch.setattr(large_scenes, "_OBJECTS_PER_TASK", objects)
    monkeypatch.setattr(gathering, "LARGE_RUN", 1)
    monkeypatch.setattr(scan, "MANY_PIXELS", 1)


def assert_same(found, expected):
    """Equal but for the last digits of sums, which partitions add up in another order."""
    if isinstance(expected, dict):
        assert found.keys() == expected.keys()
        for key in expected:
            assert_same(found[key], expected[key])
    elif isinstance(expected, list):
        assert len(found) == len(expected)
        for item, expected_item in zip(found, expected, strict=True):
            assert_same(item, expected_item)
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=1e-11, abs=1e-11)
    else:
        assert found == expected


def assert_same_run(found, expected):
    """Every metric, interval, note and curve, and every object's row."""
    assert_same(*({**result.summary, "run": None} for result in (found, expected)))
    for name in ("object_curves", "object_blocks"):
        assert_same(*(result.tables[name].to_pydict() for result in (found, expected)))
    order = [("scene", "ascending"), ("role", "ascending"), ("id", "ascending")]
    assert_same(*(result.tables["objects"].sort_by(order).to_pydict() for result in (found, expected)))
