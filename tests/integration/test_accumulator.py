"""Batches from a training loop, against scikit-learn and against a run of the same chips."""

import pickle

import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn import metrics as sklearn

import scenescore
from scenescore import Accumulator, InputError

RNG = np.random.default_rng(0)
LABELS = RNG.choice(3, (40, 4, 4), p=[0.6, 0.3, 0.1]).repeat(4, axis=1).repeat(4, axis=2)
LABELS[:3] = 0
ONE_HOT = np.moveaxis(np.eye(3)[LABELS], -1, 1)
CLASS_LOGITS = (2 * ONE_HOT + RNG.normal(size=ONE_HOT.shape)).astype("f4")
TRUTH = LABELS > 0
LOGITS = (3 * TRUTH - 1.5 + RNG.normal(size=TRUTH.shape)).astype("f4")
SCORES = 1 / (1 + np.exp(-LOGITS))


def filled(scores, truth, **settings):
    accumulator = Accumulator(**settings)
    accumulator.update(scores, truth)
    return accumulator


def overall(accumulator):
    return accumulator.compute().summary["overall"]["pixel"]


def test_scikit_learn_agrees_within_the_stated_bound():
    truth = np.where(RNG.random(TRUTH.shape) < 0.1, 255, TRUTH)
    kept = truth != 255
    pixel = overall(filled(np.where(kept, LOGITS, np.nan), truth, activation="sigmoid", ignore_index=255))
    true, logits, [point] = TRUTH[kept], LOGITS[kept], pixel["at"]
    assert pixel["ignored_pixels"] == (~kept).sum()
    assert point["iou"] == pytest.approx(sklearn.jaccard_score(true, logits >= 0))
    assert point["accuracy"] == pytest.approx(sklearn.accuracy_score(true, logits >= 0))
    assert point["mean_iou"] == pytest.approx(sklearn.jaccard_score(true, logits >= 0, average="macro"))
    assert pixel["interval"]["iou"][0] < point["iou"] < pixel["interval"]["iou"][1]
    assert pixel["scene_mean"] is None
    for name in ("roc_auc", "average_precision"):
        error = abs(pixel[name] - getattr(sklearn, f"{name}_score")(true, logits))
        assert error - 1e-12 <= pixel["error_bound"][name] < 1e-4


def test_crowded_scores_get_a_wide_bound_and_a_note():
    scores = (0.3 + 1e-5 * LOGITS).astype("f4")
    result = filled(scores, TRUTH).compute()
    pixel = result.summary["overall"]["pixel"]
    error = abs(pixel["roc_auc"] - sklearn.roc_auc_score(TRUTH.ravel(), scores.ravel()))
    assert 1e-3 < error <= pixel["error_bound"]["roc_auc"]
    assert any("error bound" in note for note in result.summary["notes"])


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_a_chip_counts_as_in_a_run(dtype):
    pixel = {"thresholds": [0.7, 0.3], "tolerance": 1, "boundary_width": 2, "ignore_boundary": 1}
    scores = SCORES[5].round(1).astype(dtype)
    run = scenescore.evaluate(scores, TRUTH[5], pixel=pixel).summary["overall"]["pixel"]
    ours = overall(filled(scores, TRUTH[5], pixel=pixel))
    for name in ("at", "roc_auc", "average_precision", "best_f1", "ignored_pixels", "calibration"):
        assert ours[name] == run[name]


def test_neither_order_nor_batches_nor_pickling_matter():
    whole, order = filled(SCORES, TRUTH).compute(), RNG.permutation(len(TRUTH))
    parts = [filled(SCORES[part, None], TRUTH[part].astype("f4")) for part in np.array_split(order, 3)]
    added = sum(pickle.loads(pickle.dumps([*parts, Accumulator()]))).compute()
    assert added.metrics() == whole.metrics()
    [pair] = scenescore.compare([whole, added])["pairs"]
    assert pair["pixel"]["differences"]["iou"]["interval"] == [0, 0]
    with pytest.raises(InputError, match="truth differs"):
        scenescore.compare([whole, filled(SCORES, ~TRUTH).compute()])


@pytest.mark.parametrize("truth", [LABELS, LABELS[:, None], ONE_HOT])
@pytest.mark.parametrize("classes", [3, [None, "1", "2"]])
def test_classes_from_labels_or_masks(truth, classes):
    metrics = filled(CLASS_LOGITS, truth, activation="softmax", classes=classes).compute().metrics()
    ious = sklearn.jaccard_score(LABELS.ravel(), CLASS_LOGITS.argmax(axis=1).ravel(), average=None)
    assert [metrics["pixel/argmax/mean_iou"], metrics["pixel/argmax/iou/2"]] == pytest.approx(
        [ious.mean(), ious[2]]
    )
    assert metrics["pixel/interval/argmax_mean_iou/low"] < ious.mean()
    assert metrics["classes/2/pixel/truth_pixels"] == (LABELS == 2).sum()


@pytest.mark.parametrize("classes", [np.int64(3), [None, "1", "2"], ["void", "1", "2"]])
def test_the_channel_of_the_ignored_label_is_no_class(classes):
    pixel = overall(filled(CLASS_LOGITS, LABELS, activation="softmax", classes=classes, ignore_index=0))
    true, chosen = LABELS[TRUTH], CLASS_LOGITS.argmax(axis=1)[TRUTH]
    mean = sklearn.jaccard_score(true, chosen, labels=[1, 2], average="macro")
    assert pixel["argmax"]["mean_iou"] == pytest.approx(mean)
    assert pixel["argmax"]["accuracy"] == pytest.approx((true == chosen).mean())
    assert pixel["argmax"]["iou"]["background"] is None
    assert np.sum(pixel["argmax"]["confusion"]["counts"]) == len(true)
    low, high = pixel["interval"]["argmax_mean_iou"]
    assert mean - 0.05 < low < mean < high < mean + 0.05


def test_two_channels_under_softmax_are_background_and_building():
    pair = np.stack([np.zeros_like(LOGITS), LOGITS], axis=1)
    by_sigmoid = overall(filled(LOGITS, TRUTH, activation="sigmoid"))
    assert overall(filled(pair, TRUTH, activation="softmax"))["at"] == by_sigmoid["at"]


def spoiled(array, value):
    """With the fault in the last chip, so that the others are counted before it is found."""
    array = array[:3].astype(float)
    array[-1, 0, 0] = value
    return array


@pytest.mark.parametrize(
    ("scores", "truth", "message"),
    [
        (spoiled(SCORES, -2), TRUTH[:3], "activation='sigmoid'"),
        (spoiled(SCORES, np.nan), TRUTH[:3], "NaN"),
        (SCORES[:3], spoiled(TRUTH, 255).astype("u1"), "ignore_index=255"),
        (SCORES[:3], spoiled(TRUTH, -100).astype("i8"), "ignore_index=-100"),
        (SCORES[:3], spoiled(TRUTH, 0.9), "smoothing"),
        (SCORES[:3], TRUTH[:2], r"\(3, 16, 16\) and the truth \(2, 16, 16\)"),
        (ONE_HOT, LABELS, "`classes`"),
        (SCORES[..., None], TRUTH[..., None], "from the last axis to the second"),
        (np.ma.masked_less(SCORES, 0.1), TRUTH, "masked"),
        ({"out": SCORES}, TRUTH, "dict"),
    ],
)
def test_a_refused_batch_changes_nothing(scores, truth, message):
    accumulator = filled(SCORES[:5], TRUTH[:5])
    before = pickle.dumps(accumulator)
    with pytest.raises(InputError, match=message):
        accumulator.update(scores, truth)
    assert pickle.dumps(accumulator) == before


def test_misuse_is_named():
    with pytest.raises(InputError, match="order of the channels"):
        Accumulator(classes={"road": 1, "roof": 0})
    with pytest.raises(InputError, match="taken for background"):
        Accumulator(classes=["void", None, "roof"], ignore_index=0)
    with pytest.raises(InputError, match="a whole class"):
        filled(ONE_HOT, ONE_HOT, classes=3, ignore_index=2)
    with pytest.raises(InputError, match=r"`pixel\.thresholds` differs"):
        Accumulator() + Accumulator(pixel={"thresholds": 0.3})
    with pytest.raises(InputError, match="probabilities from 0 to 1"):
        Accumulator(activation="sigmoid", pixel={"thresholds": -1})
    accumulator = filled(SCORES[:5], TRUTH[:5], activation="sigmoid")
    with pytest.warns(UserWarning, match="applied twice"):
        accumulator.compute()
    accumulator.reset()
    with pytest.raises(InputError, match="no chip"):
        accumulator.compute()


def test_memory_stops_growing():
    accumulator, sizes = Accumulator(), []
    for _ in range(2):
        truth = RNG.random((400, 8, 8)) < 0.5
        accumulator.update(RNG.integers(0, 4, truth.shape) / 4, truth)
        sizes.append(len(pickle.dumps(accumulator)))
    assert sizes[1] < 1.05 * sizes[0]


def test_the_result_plots_saves_and_exports(tmp_path):
    result = filled(SCORES, TRUTH, require=["overall.pixel.roc_auc >= 0.9"]).compute()
    assert result.passed
    assert result.plot_roc(Figure().subplots()).lines
    assert "40 chips" in result._repr_html_()
    assert result.tiles.empty
    saved = result.save(tmp_path / "run")
    assert scenescore.load(saved.folder).summary == result.summary
    with pytest.raises(InputError, match="it holds a run"):
        result.save(tmp_path / "run")
    scenescore.export_runs(saved, tmp_path / "table.md", rows="overall")
    assert f"{result.metrics()['pixel/iou']:.3f} [" in (tmp_path / "table.md").read_text()


@pytest.mark.parametrize(("scores", "truth"), [(SCORES[:8], TRUTH[:8]), (SCORES, TRUTH), (ONE_HOT, LABELS)])
def test_evaluate_points_a_batch_here(scores, truth):
    with pytest.raises(InputError, match="Accumulator") as raised:
        scenescore.evaluate(scores, truth)
    assert "`band`" not in str(raised.value)
