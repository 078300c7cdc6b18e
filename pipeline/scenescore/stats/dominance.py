"""Whether one run's curve is nowhere below another's.

On the same truth that holds in ROC space exactly when it holds in PR space (Davis and Goadrich, 2006), and
both come down to this: however many detections are taken, best first, more of them are right.
"""

import numpy as np

from scenescore.curves import Curve

# A share of the truth. Stored curves are thinned, which moves them by less than this.
TOLERANCE = 1e-3
# Real curves wander by a few buildings, and a dip that small is no reason to say that they cross.
LOOSE_TOLERANCE = 5e-3


def dominance(baseline: Curve, other: Curve, truths: int) -> str:
    """`baseline`, `other`, `equal` or `neither`, from cumulative tp and fp. A curve ends flat."""
    _, lead = _lead(baseline, other)
    ahead, behind = lead.max() > TOLERANCE * truths, lead.min() < -TOLERANCE * truths
    return ("neither" if behind else "other") if ahead else "baseline" if behind else "equal"


def ends_sooner(baseline: Curve, other: Curve, truths: int) -> str | None:
    """`baseline` or `other`, if that curve falls behind only after its end."""
    taken, lead = _lead(baseline, other)
    for name, curve, deficit in (("baseline", baseline, lead), ("other", other, -lead)):
        behind = deficit > LOOSE_TOLERANCE * truths
        if behind.any() and taken[behind].min() > (curve.tp + curve.fp).max(initial=0):
            return name
    return None


def _lead(baseline: Curve, other: Curve) -> tuple[np.ndarray, np.ndarray]:
    """Numbers of detections taken, and how many more of them are right in `other`."""
    curves = [(np.append(0, tp + fp), np.append(0, tp)) for _, tp, fp in (baseline, other)]
    taken = np.concatenate([detections for detections, _ in curves])
    return taken, np.interp(taken, *curves[1]) - np.interp(taken, *curves[0])
