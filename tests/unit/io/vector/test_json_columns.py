import json
import random

import numpy as np
import pytest

from scenescore.io.vector import json_columns
from scenescore.io.vector.json_columns import record_batches

KEYS = ["a", "ab", "größe"]


def any_value(rng, depth=0):
    plain = [None, True, False, rng.randint(-99, 99), rng.random(), "", 'a"]}\\', "é,:"]
    if depth > 2 or rng.random() < 0.5:
        return rng.choice(plain)
    items = [any_value(rng, depth + 1) for _ in range(rng.randint(0, 3))]
    return rng.choice([items, dict(zip(rng.sample([*KEYS, "b"], 3), items, strict=False))])


@pytest.mark.parametrize(
    "style",
    [{}, {"indent": "\t"}, {"separators": (",", ":"), "ensure_ascii": False}, {"separators": (" ,", " : ")}],
)
def test_members_and_items_are_those_that_python_finds(style, monkeypatch):
    monkeypatch.setattr(json_columns, "_BATCH", 50)
    rng = random.Random(0)
    records = [any_value(rng) for _ in range(400)]
    batches = list(record_batches(json.dumps(records, **style).encode(), KEYS))
    assert [record for batch, _ in batches for record in batch.decoded()] == records
    for key in KEYS:
        expected = [record.get(key) if isinstance(record, dict) else None for record in records]
        assert [value for _, members in batches for value in members[key].decoded()] == expected
        items = [item for value in expected if isinstance(value, list) for item in value]
        assert [item for _, members in batches for item in members[key].items()[0].decoded()] == items


def test_numbers_are_rounded_as_python_rounds_them():
    rng = np.random.default_rng(0)
    values = rng.normal(size=3000) * 10.0 ** rng.integers(-3, 17, 3000)
    texts = [f"{value:.{at % 18}f}" for at, value in enumerate(values)] + [
        "1E3",
        "-2.5e-7",
        "9007199254740993",
    ]
    ((batch, _),) = record_batches(f"[{','.join(texts)}]".encode(), ["a"])
    assert batch.numbers().tolist() == list(map(float, texts))
    assert batch.integers() is None
