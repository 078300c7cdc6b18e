"""What the terminal and the page both say of a comparison."""

from typing import Any

from scenescore.metrics import AnyMetrics
from scenescore.report.text import interval_text, number
from scenescore.stats.bootstrap import DECIMALS
from scenescore.stats.dominance import LOOSE_TOLERANCE, TOLERANCE

DIGITS = 4


def lead_text(comparison: dict[str, Any], view: str) -> str:
    """Which run leads, going by AP and F1, or for fractions by the continuous Jaccard.

    Of several runs, the best is set against the second best.
    """
    values = {name: both[view] for name, both in comparison["overall"].items()}
    paths = [p for p in ("average_precision", "f1") if all(run[p] is not None for run in values.values())]
    if all(run.get("fraction.jaccard") is not None for run in values.values()):
        paths = ["fraction.jaccard"]
    if all(run.get("estimates.f1") is not None for run in values.values()):
        paths = ["estimates.f1"]
    if not paths:
        return "Neither AP nor F1 is defined in every run, so none leads."
    best, second, *rest = sorted(values, key=lambda name: [-values[name][path] for path in paths])
    pair = next(pair for pair in comparison["pairs"] if {pair["baseline"], pair["other"]} == {best, second})
    gaps = [values[best][path] - values[second][path] for path in paths]
    verdicts = [pair[view]["differences"][path]["verdict"] for path in paths]
    clear = [gap for gap, verdict in zip(gaps, verdicts, strict=True) if verdict in ("better", "worse")]
    metrics = ", and ".join(
        f"{comparison['labels'][view][path]} {number(values[best][path], DIGITS)} "
        f"against {number(values[second][path], DIGITS)}"
        for path in paths
    )
    ahead_of = f"the next best, {second}" if rest else second
    if not any(gaps):
        return f"{best} and {second} tie: {metrics}."
    if min(gaps) < 0 and not (clear and min(clear) > 0):
        return f"No run leads in both: {best} is ahead of {ahead_of} in AP and behind in F1, with {metrics}."
    if clear:
        return f"{best} leads {ahead_of}: {metrics}."
    doubt = "but that could be chance" if any(verdicts) else "with no interval to tell that from chance"
    return f"{best} is ahead of {ahead_of}, {doubt}: {metrics}."


def dominance_text(pair: dict[str, Any], view: str) -> str:
    leader, curves = pair[view]["dominance"], "ROC and PR curves" if view == "pixel" else "PR curves"
    if leader is None:
        return "There are no curves to compare."
    if leader == "equal":
        return f"The {curves} are the same, to within {TOLERANCE:.1%} of the truth."
    if shorter := pair[view]["ends_sooner"]:
        longer = pair["other" if shorter == "baseline" else "baseline"]
        return (
            f"The curve of {pair[shorter]} is nowhere lower, to within {LOOSE_TOLERANCE:.1%} of the truth, "
            f"but ends sooner: {longer} finds more in all."
        )
    if leader == "neither":
        return f"The {curves} cross, so which run is better depends on the threshold."
    subject = "ROC and PR curves are" if view == "pixel" else "PR curve is"
    return f"{pair[leader]} dominates: its {subject} nowhere lower."


def difference_texts(entry: AnyMetrics) -> tuple[str, str]:
    """A difference and its interval, with more digits where it would look like 0 and isn't."""
    if (gap := entry["difference"]) is None:
        return "–", "–"
    style = f"+z.{DECIMALS if gap and not round(gap, DIGITS) else DIGITS}f"
    return f"{gap:{style}}", interval_text(entry["interval"], style)


def worth_showing(runs: list[AnyMetrics]) -> list[str]:
    """The metrics that any run defines, without a mean AP that only repeats the AP."""
    repeats = all(run.get("mean_average_precision") == run["average_precision"] for run in runs)
    defined = [metric for metric in runs[0] if any(run[metric] is not None for run in runs)]
    return [metric for metric in defined if not (repeats and metric == "mean_average_precision")]


def verdict_text(entry: AnyMetrics) -> str:
    """The verdict. Without one it says which way is better, unless that is the usual "higher"."""
    if entry["verdict"] or entry["better"] == "higher" or entry["difference"] is None:
        return entry["verdict"] or ""
    return f"({entry['better']} is better)"
