"""The tuned script: Dask threads over 2048² windows, an STRtree, `rasterize` and `bincount`.

Each option adds what one of scenescore's features does, and costs nothing when it is left out.
"""

import argparse
import json
import threading
from pathlib import Path
from tempfile import TemporaryDirectory

import dask
import numpy as np
import rasterio
import shapely
import tallies
from rasterio.features import rasterize
from rasterio.windows import Window
from reading import opened, read_shapes, windows

IGNORED = np.uint8(2)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("scores")
parser.add_argument("truth")
parser.add_argument("--repair", action="store_true", help="some footprints are invalid")
parser.add_argument("--aoi")
parser.add_argument("--classes", nargs="+", help="one for each band")
parser.add_argument("--ignore-boundary", type=int, default=0)
parser.add_argument("--tolerance", type=int, default=0)
parser.add_argument("--map", action="store_true", help="write the outcomes as a COG")
parser.add_argument("--plot", action="store_true", help="draw the curves")
options = parser.parse_args()

scene = opened(options.scores)
grid, nodata, dtype = scene.transform, scene.nodata, scene.dtypes[0]
whole = Window(0, 0, scene.width, scene.height)
margin = max(options.ignore_boundary, options.tolerance)
output = TemporaryDirectory()

truth_is_raster = options.truth.endswith(".tif")
if not truth_is_raster:
    footprints, table = read_shapes(options.truth, scene.crs, ["class"] if options.classes else [])
    if options.repair:
        invalid = ~shapely.is_valid(footprints)
        footprints[invalid] = shapely.make_valid(
            footprints[invalid], method="structure", keep_collapsed=False
        )
    if options.classes:
        labels = np.array([options.classes.index(name) + 1 for name in table["class"].to_pylist()])
    tree = shapely.STRtree(footprints)
if options.aoi:
    aoi = shapely.union_all(read_shapes(options.aoi, scene.crs)[0])
if options.map:
    layout = {"dtype": "uint8", "compress": None, "nodata": 255}
    draft, draft_lock = (
        rasterio.open(Path(output.name, "draft.tif"), "w", **scene.profile | layout),
        threading.Lock(),
    )


def outline(window):
    return shapely.box(*rasterio.windows.bounds(window, grid))


def burn(shapes, window):
    out = np.zeros((window.height, window.width), np.uint8)
    return (
        rasterize(shapes, out=out, transform=rasterio.windows.transform(window, grid)) if len(shapes) else out
    )


def read_truth(window):
    if truth_is_raster:
        return opened(options.truth).read(1, window=window)
    near = tree.query(outline(window))
    shapes = footprints[near]
    return burn(list(zip(shapes, labels[near], strict=True)) if options.classes else shapes, window)


def dilate(mask, radius):
    """By a disc. Shifted ORs are many times faster than scipy's dilation or distance transform."""
    padded, out = np.pad(mask, radius), np.zeros_like(mask)
    for row, column in np.ndindex(2 * radius + 1, 2 * radius + 1):
        if np.hypot(row - radius, column - radius) <= radius:
            out |= padded[row : row + mask.shape[0], column : column + mask.shape[1]]
    return out


def is_detected(scores):
    codes, _, cut = tallies.binned(scores)
    return codes >= cut


def score_window(window):
    """A tally for each band, and the relaxed hits among detected and among true pixels."""
    column, row, width, height = window.flatten()
    wide = Window(column - margin, row - margin, width + 2 * margin, height + 2 * margin).intersection(whole)
    core = Window(column - wide.col_off, row - wide.row_off, width, height).toslices()
    read = wide if options.tolerance else window
    scores, truth, relaxed = opened(options.scores).read(window=read), read_truth(wide), np.zeros(2, int)
    if options.tolerance:
        detected, true = is_detected(scores[0]), truth.view(bool)
        hits = (detected & dilate(true, margin), true & dilate(detected, margin))
        relaxed += [np.count_nonzero(hit[core]) for hit in hits]
        scores = np.ascontiguousarray(scores[:, *core])
    if options.ignore_boundary:
        np.putmask(truth, dilate(truth == 0, margin) & dilate(truth == 1, margin), IGNORED)
    truth = np.ascontiguousarray(truth[core])
    if nodata is not None:
        np.putmask(truth, scores[0] == scores.dtype.type(nodata), IGNORED)
    if options.aoi and not aoi.contains(outline(window)):
        np.putmask(truth, burn([aoi], window) == 0, IGNORED)
    if options.map:
        outcomes = 2 * truth + is_detected(scores[0])
        with draft_lock:
            draft.write(outcomes, 1, window=window)
    masks = (truth == label + 1 for label in range(len(scores))) if options.classes else [truth]
    return np.stack([tallies.tally(band, mask) for band, mask in zip(scores, masks, strict=True)]), relaxed


def finish_map():
    import rasterio.shutil

    draft.write_colormap(1, {0: (255, 255, 255), 1: (213, 94, 0), 2: (0, 114, 178), 3: (60, 60, 60)})
    draft.close()
    layout = {"driver": "COG", "compress": "deflate", "level": 1, "resampling": "nearest"}
    rasterio.shutil.copy(draft.name, Path(output.name, "map.tif"), num_threads="all_cpus", **layout)


def plot(counts):
    from matplotlib.figure import Figure

    false_rate, recall, precision = tallies.curves(counts)
    figure = Figure(figsize=(11, 5))
    roc, pr = figure.subplots(1, 2)
    roc.plot(false_rate, recall)
    roc.set(title="ROC", xlabel="false positive rate", ylabel="recall")
    pr.step(recall, precision)
    pr.set(title="PR", xlabel="recall", ylabel="precision")
    figure.savefig(Path(output.name, "curves.png"))


wanted = [window for window in windows(scene) if not options.aoi or aoi.intersects(outline(window))]
results = dask.compute(*map(dask.delayed(score_window), wanted), scheduler="threads")
counts, relaxed = (sum(parts) for parts in zip(*results, strict=True))
if options.map:
    finish_map()
if options.plot:
    plot(counts[0])
output.cleanup()

if options.classes:
    by_class = zip(options.classes, counts, strict=True)
    answer = {f"classes.{name}.pixel": tallies.metrics(own, dtype) for name, own in by_class}
else:
    answer = {"overall.pixel": tallies.metrics(counts[0], dtype)}
if options.tolerance:
    at = answer["overall.pixel"]["at"][0]
    precision, recall = relaxed / [at["tp"] + at["fp"], at["tp"] + at["fn"]]
    at["relaxed"] = {"precision": precision, "recall": recall}
print(json.dumps(answer))
