"""Runs with more chips than bootstrap groups, whose packs take them out of order."""

import numpy as np
import pytest
from PIL import Image

from scenescore.errors import InputErrors
from scenescore.stages import tasks


@pytest.fixture
def chips(tmp_path):
    rng = np.random.default_rng(0)
    for number in range(300):
        truth = rng.random((6, 8)) < 0.3
        Image.fromarray(truth).save(tmp_path / f"truth-{number:03}.png")
        scores = rng.integers(0, 160, truth.shape) + 90 * truth
        Image.fromarray(scores.astype(np.uint8)).save(tmp_path / f"scores-{number:03}.png")
    return {"prediction": f"{tmp_path}/scores-{{id}}.png", "truth": f"{tmp_path}/truth-{{id}}.png"}


def test_the_order_of_the_chips_changes_no_result(chips, score, monkeypatch):
    deal, positions = tasks._by_bootstrap_group, []

    def recorded(packs):
        positions.extend(chunk.position for pack in deal(packs) for chunk in pack)
        return deal(packs)

    monkeypatch.setattr(tasks, "_by_bootstrap_group", recorded)
    dealt = score(chips).summary
    assert positions[:4] == [0, 256, 1, 257] and sorted(positions) == list(range(300))
    monkeypatch.setattr(tasks, "_by_bootstrap_group", list)
    in_order = score(chips).summary
    assert (dealt["overall"], dealt["scenes"]) == (in_order["overall"], in_order["scenes"])


def test_faults_are_listed_in_the_order_of_the_scenes(chips, score, tmp_path):
    broken = [tmp_path / name for name in ("truth-009.png", "scores-200.png", "scores-257.png")]
    for file in broken:
        file.write_bytes(file.read_bytes()[:-24])
    with pytest.raises(InputErrors) as raised:
        score(chips)
    assert [error.where for error in raised.value.errors] == list(map(str, broken))
