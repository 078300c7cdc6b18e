"""Whether one run's curve is nowhere below another's.

On the same truth that holds in ROC space exactly when it holds in PR space (Davis and Goadrich, 2006), and
both come down to this: however many detections are taken, best first, more of them are right.
"""

import numpy as np

from scenescore.curves import Curve

# A share of the truth. Stored curves are thinned, which moves them by less than this.
TOLERANCE = 1e-3


def dominance(baseline: Curve, other: Curve, truths: int, while_both_last: bool = False) -> str:
    """`baseline`, `other`, `equal` or `neither`, from cumulative tp and fp.

    A curve ends flat, unless `while_both_last` leaves out all that lies past the end of the shorter one.
    """
    curves = [(np.append(0, tp + fp), np.append(0, tp)) for _, tp, fp in (baseline, other)]
    taken = np.concatenate([detections for detections, _ in curves])
    if while_both_last:
        taken = taken[taken <= min(detections[-1] for detections, _ in curves)]
    lead = np.interp(taken, *curves[1]) - np.interp(taken, *curves[0])
    ahead, behind = lead.max() > TOLERANCE * truths, lead.min() < -TOLERANCE * truths
    return ("neither" if behind else "other") if ahead else "baseline" if behind else "equal"
