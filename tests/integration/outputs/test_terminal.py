import numpy as np

import scenescore
from scenescore.report.comparison_phrases import difference_texts
from scenescore.report.terminal import summary_text
from support.factories import write_raster


def test_of_many_scenes_those_with_the_most_errors_are_listed(score, tmp_path):
    files = [
        write_raster(tmp_path / f"s{i:02}.tif", (np.arange(16) < i).astype("uint8")[None]) for i in range(15)
    ]
    text = summary_text(score([{"prediction": file, "background": True} for file in files]))
    listed = [line.split()[0] for line in text.splitlines() if line.startswith("  s")]
    assert listed == [f"s{i:02}" for i in range(14, 2, -1)]
    assert "and 3 more scenes, none worse" in text


def test_a_tuned_threshold_gives_its_counts_as_printed_and_a_rare_false_alarm_is_not_0():
    scores, truth = np.zeros((1000, 1000), np.uint8), np.zeros((1000, 1000), bool)
    scores[0, :11], truth[0, :10] = 129, True
    text = summary_text(scenescore.evaluate(scores, truth, targets={"recall": [1]}))
    printed = float(text.partition("Best F1 0.952 at ")[2].split()[0])
    [point] = scenescore.evaluate(scores, truth, pixel={"thresholds": [printed]}).summary["overall"]["pixel"][
        "at"
    ]
    assert (point["tp"], point["fp"]) == (10, 1)
    assert text.endswith("1e-06")


def test_a_small_clear_difference_does_not_look_like_0():
    small, large = ({"difference": 2 * unit, "interval": [unit, 3 * unit]} for unit in (1e-5, 1e-2))
    assert difference_texts(small) == ("+0.000020", "+0.000010 to +0.000030")
    assert difference_texts(large) == ("+0.0200", "+0.0100 to +0.0300")
