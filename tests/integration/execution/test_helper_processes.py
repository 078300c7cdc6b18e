"""Runs of many small scenes, which helper processes share."""

import numpy as np
import psutil
import pytest
from PIL import Image

from scenescore.errors import InputError
from scenescore.execution import helpers
from scenescore.scenes import headers
from scenescore.stages import run, scan


@pytest.fixture
def chips(tmp_path, monkeypatch):
    """Forty pairs, and a list that gains the result of each task that a helper does."""
    rng = np.random.default_rng(0)
    for number in range(40):
        truth = rng.random((12, 9)) < 0.3 * (number % 5 > 0)
        Image.fromarray(truth).save(tmp_path / f"truth-{number}.png")
        scores = rng.integers(0, 160, truth.shape) + 90 * truth
        Image.fromarray(scores.astype(np.uint8)).save(tmp_path / f"scores-{number}.png")
    answers, start, call = [], helpers.Helpers.__init__, helpers._Helper.call

    def start_and_wait(self, *arguments):
        start(self, *arguments)
        self.wait_until_ready()
        answers.clear()

    def recorded(self, task):
        answers.append(answer := call(self, task))
        return answer

    monkeypatch.setattr(scan, "SCENES_FOR_A_HELPER", 40)
    monkeypatch.setattr(headers, "LOCAL_FILES_PER_TASK", 8)
    monkeypatch.setattr(helpers.Helpers, "__init__", start_and_wait)
    monkeypatch.setattr(helpers._Helper, "call", recorded)
    return {"prediction": f"{tmp_path}/scores-{{id}}.png", "truth": f"{tmp_path}/truth-{{id}}.png"}, answers


def test_helpers_change_no_result_and_end_with_the_run(chips, score):
    scenes, answers = chips
    before = set(psutil.Process().children())
    alone = score(scenes, cluster={"cores": 1})
    expected = alone.summary["overall"], alone.summary["scenes"], alone.tiles.tp.tolist()
    assert not answers
    shared = score(scenes, cluster={"cores": 2})
    assert (shared.summary["overall"], shared.summary["scenes"], shared.tiles.tp.tolist()) == expected
    assert all(succeeded for succeeded, _ in answers)
    assert {type(results[0].part).__name__ for _, results in answers} == {"tuple", "ScanTotals"}
    assert set(psutil.Process().children()) <= before


def test_files_that_change_after_a_helper_read_their_headers_are_named(chips, score, tmp_path, monkeypatch):
    def rewrite_and_scan(*arguments):
        for file in tmp_path.glob("truth-*.png"):
            file.write_bytes(file.read_bytes() + b"\0")
        return scan.scan_run(*arguments)

    monkeypatch.setattr(run, "scan_run", rewrite_and_scan)
    with pytest.raises(InputError, match="and 37 more: changed during the run"):
        score(chips[0], cluster={"cores": 2})
