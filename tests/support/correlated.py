"""Made-up ground on which a model's errors go together over districts and over whole scenes.

Run it to see how often the intervals cover the true values: python tests/correlated.py [RUNS]
"""

import sys

import geopandas
import numpy as np
import shapely
from scipy import ndimage

import scenescore
from scenescore.stages.run import run_stages
from scenescore.stats.influence import estimates
from support.factories import NORTH, UTM, WEST

LOT = 16  # pixels; each lot has a building or none


def field(rng, shape, reach):
    """Standard normal values whose correlation falls to 1/e over `reach` lots."""
    sigma, margin = reach / 2, int(2 * reach) + 1
    noise = rng.standard_normal((shape[0] + 2 * margin, shape[1] + 2 * margin))
    return ndimage.gaussian_filter(noise, sigma)[margin:-margin, margin:-margin] * 2 * sigma * np.pi**0.5


def lots(rng, side, reach, scene_spread, skills=(2.5,)):
    """Which lots are built on, and for each skill a model's logits. The models share most of their errors."""
    shape = (side // LOT, side // LOT)
    built = field(rng, shape, reach) + rng.standard_normal(shape) > 0.9
    haze, glare = (0.6 * field(rng, shape, reach) + scene_spread * rng.standard_normal() for _ in range(2))
    shared = np.where(built, -haze, glare) + 0.6 * rng.standard_normal(shape) - 1.3
    own = (0.3 * field(rng, shape, reach) + 0.3 * rng.standard_normal(shape) for _ in skills)
    return built, [shared + skill * built + noise for skill, noise in zip(skills, own, strict=True)]


def pixels(rng, built, logits):
    """A truth mask and uint8 scores."""
    truth, logits = (lot.repeat(LOT, 0).repeat(LOT, 1) for lot in (built, logits.astype(np.float32)))
    logits += rng.random(logits.shape, np.float32) - 0.5
    return truth.view(np.uint8), (255 / (1 + np.exp(-2 * logits))).astype(np.uint8)


def shapes(built, logits):
    """Footprints, and a detection on each lot with a logit over 0."""

    def boxes(which):
        top, left = np.argwhere(which).T * LOT
        return shapely.box(WEST + left, NORTH - top - 10, WEST + left + 10, NORTH - top)

    found = geopandas.GeoDataFrame({"score": logits[logits > 0]}, geometry=boxes(logits > 0), crs=UTM)
    return geopandas.GeoDataFrame(geometry=boxes(built), crs=UTM), found


def simulated_runs(seed, view, side, scenes, reach, scene_spread, skills=(2.5,)):
    """A result for each skill, on the same new ground."""
    from scenescore.config.schema import Config, InMemory, SceneEntry, Source

    rng, entries = np.random.default_rng(seed), [[] for _ in skills]
    for number in range(scenes):
        built, models = lots(rng, side, reach, scene_spread, skills)
        for own, logits in zip(entries, models, strict=True):
            made = pixels(rng, built, logits) if view == "pixel" else shapes(built, logits)
            truth, found = (Source(path=f"{number}-{i}", data=InMemory(one)) for i, one in enumerate(made))
            own.append(SceneEntry(id=str(number), prediction=found, truth=truth))
    return [run_stages(Config(scenes=tuple(scenes)), None, 0) for scenes in entries]


def coverage(runs, view, paired=False, **ground):
    """For one model, and if `paired` for its difference from a better one: what `covered` gives."""
    alone, differences = [], []
    for seed in range(runs):
        results = simulated_runs(seed, view, skills=(2.5, 2.7)[: 1 + paired], **ground)
        overall = results[0].summary["overall"][view]
        alone.append((estimates(overall, view), overall["interval"]))
        if paired:
            found = scenescore.compare(results)["pairs"][0][view]["differences"]
            gaps, limits = ({m: found[m][key] for m in alone[0][0]} for key in ("difference", "interval"))
            differences.append((gaps, limits["f1"] and limits))
    return [covered(trials) for trials in (alone, differences) if trials]


def covered(trials):
    """By metric, the share of intervals that hold the true value, and the share of runs that had intervals.

    The true value is the mean over all the runs' ground. At one IoU, the mean AP would repeat the AP.
    Every match here is exact, so the interval of matched IoU could never miss.
    """
    given = [limits for _, limits in trials if limits]
    metrics = [metric for metric in trials[0][0] if metric not in ("mean_average_precision", "matched_iou")]
    true = {metric: np.mean([values[metric] for values, _ in trials]) for metric in metrics}
    shares = {m: np.mean([one[m][0] <= value <= one[m][1] for one in given]) for m, value in true.items()}
    return shares, len(given) / len(trials)


GROUNDS = {
    "one 640² scene, independent errors": {"side": 640, "scenes": 1, "reach": 0.56, "scene_spread": 0},
    "one 640² scene": {"side": 640, "scenes": 1, "reach": 2, "scene_spread": 0},
    "one 1024² scene": {"side": 1024, "scenes": 1, "reach": 3, "scene_spread": 0},
    "one 2048² scene": {"side": 2048, "scenes": 1, "reach": 6, "scene_spread": 0},
    "16 chips of 256²": {"side": 256, "scenes": 16, "reach": 3, "scene_spread": 0.5},
}

if __name__ == "__main__":
    for name, ground in GROUNDS.items():
        for view in ("pixel", "object"):
            both = coverage(int(sys.argv[1]) if sys.argv[1:] else 200, view, paired=True, **ground)
            for kind, (shares, given) in zip(("one run", "difference"), both, strict=True):
                each = ", ".join(f"{metric} {share:.1%}" for metric, share in shares.items())
                mean = np.mean(list(shares.values()))
                print(f"{name}, {view}, {kind}: {mean:.1%} ({each}); intervals in {given:.0%}", flush=True)
