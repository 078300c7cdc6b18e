"""How often the intervals of samples and of regions hold the true values, on Porto's buildings.

    python -m benchmarks.probes.coverage

One run over every cell gives each cell's counts, so a draw only picks rows. The first draws are also scored
by real runs, whose truth holds just the buildings that touch their cells.
"""

import tempfile
from collections import defaultdict
from typing import Any

import geopandas
import numpy as np
import shapely
from benchmarks.footprint_layers import PORTO
from rasterio.features import rasterize
from rasterio.transform import Affine

import scenescore
from scenescore.geometry.blocks import MIN_SIDE
from scenescore.stats.region_blocks import RegionBlocks
from scenescore.stats.stratified import population_estimates

CRS, CELLS, DISTRICT = "EPSG:32629", (100, 200), 1000
DRAWS, CHECKED, CELLS_DRAWN = 2000, 2, (10, 20, 40)  # the last are for each stratum
REGION_DRAWS, PATCHES, RECALL = 100, (1, 100, 250), 0.8
VIEWS = "pixel", "object"


def frame(shapes: np.ndarray, **columns: Any) -> geopandas.GeoDataFrame:
    return geopandas.GeoDataFrame(columns, geometry=shapes, crs=CRS)


def squares(points: np.ndarray, side: float) -> np.ndarray:
    """The number of each point's square."""
    return np.unique((points // side).astype(np.int64) @ [2**32, 1], return_inverse=True)[1]


def patchy(points: np.ndarray, side: float, rng: np.random.Generator) -> np.ndarray:
    """Chances that average `RECALL`, and are alike within patches of this side."""
    patch = squares(points + rng.uniform(0, side, 2), side)
    return rng.beta(5 * RECALL, 5 * (1 - RECALL), patch.max() + 1)[patch]


def detections(truth: np.ndarray, centres: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Misses in patches, outlines that are out by 0.7 m, and a false alarm for every tenth building."""
    found = truth[rng.random(len(truth)) < patchy(centres, 500, rng)]
    false = rng.choice(truth, len(truth) // 10, replace=False)
    shapes = np.concatenate([found, false])
    steps = np.vstack([rng.normal(0, 0.7, (len(found), 2)), rng.normal(0, 60, (len(false), 2))])
    return shapely.transform(shapes, lambda xy: xy + steps.repeat(shapely.get_num_coordinates(shapes), 0))


def samples(truth: np.ndarray, centres: np.ndarray, rng: np.random.Generator, folder: str, side: int) -> None:
    found = detections(truth, centres, rng)
    low, high = shapely.total_bounds([*truth, *found]).reshape(2, 2) // side * side
    x, y = (axis.ravel() for axis in np.meshgrid(*map(np.arange, low, high + side, [side, side])))
    cells = shapely.box(x, y, x + side, y + side)
    # As in practice, the strata come from the prediction: cells with no, few, some and many detections.
    holding = shapely.STRtree(cells).query(shapely.centroid(found), "within")[1]
    strata = np.digitize(
        np.bincount(holding, minlength=len(cells)), np.array([0.5, 15, 50]) * (side / 200) ** 2
    )
    sizes = dict(enumerate(np.bincount(strata).tolist()))
    frame(found).to_parquet(f"{folder}/found.parquet")
    frame(np.array([shapely.box(*low, *high + side)])).to_parquet(f"{folder}/aoi.parquet")

    def run(labelled: np.ndarray, drawn: np.ndarray | None) -> Any:
        sample = (
            None
            if drawn is None
            else {"data": frame(cells[drawn], s=strata[drawn]), "by": "s", "sizes": sizes}
        )
        return scenescore.evaluate(
            f"{folder}/found.parquet",
            frame(labelled),
            aoi=f"{folder}/aoi.parquet",
            sample=sample,
            views=VIEWS,
            pixel={"resolution": 4},
        )

    full, census = run(truth, None).summary["overall"], run(truth, np.arange(len(cells))).tables
    print(f"{len(truth):,} buildings in {len(cells):,} cells of {side} m, in strata of {[*sizes.values()]}")
    tables = {
        view: {k: np.array(v) for k, v in census[f"{view}_cells"].to_pydict().items()} for view in VIEWS
    }
    gaps = []
    for count in CELLS_DRAWN:
        held = defaultdict(list)
        for draw in range(DRAWS):
            each = [rng.choice(np.flatnonzero(strata == name), count, replace=False) for name in sizes]
            drawn, real = np.sort(np.concatenate(each)), None
            if draw < CHECKED and count == CELLS_DRAWN[1]:
                touching = np.unique(shapely.STRtree(truth).query(cells[drawn], "intersects")[1])
                real = run(truth[touching], drawn).summary["overall"]
            for view, table in tables.items():
                rows = {name: column[drawn] for name, column in table.items()}
                estimates: Any = population_estimates(rows, view == "object", True)
                for name in filter(estimates.get, estimates):
                    least, most = estimates[name]["interval"]
                    held[view, name].append(least <= true_value(full[view], name) <= most)
                    if real:
                        ends = real[view]["estimates"][name]["interval"]
                        gaps.append(np.abs(np.subtract(ends, [least, most])).max() / (most - least))
        for view in VIEWS:
            shares = (f"{name} {np.mean(hits):.1%}" for (of, name), hits in held.items() if of == view)
            print(f"{count} cells a stratum, {view} view: {', '.join(shares)}")
    print(f"Real runs' intervals differ from their draws' by at most {max(gaps):.1e} of their width")


def true_value(metrics: Any, name: str) -> float:
    if name in metrics["at"][0]:
        return metrics["at"][0][name]
    return metrics[name.removesuffix("_bias")]["bias" if name.endswith("_bias") else "truth"]


def pixel_pieces(truth: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """At 1 m, the building pixels by building, square and district: the building, the square's centre,
    the district and the count.
    """
    left, bottom, right, top = shapely.total_bounds(truth).round().astype(int)
    transform = Affine(1, 0, left, 0, -1, top)
    burned = rasterize(
        zip(truth, range(1, len(truth) + 1), strict=True),
        (top - bottom, right - left),
        transform=transform,
        dtype="int32",
    )
    rows, cols = burned.nonzero()
    x, y = transform * (cols + 0.5, rows + 0.5)
    centres = transform * ((cols // MIN_SIDE + 0.5) * MIN_SIDE, (rows // MIN_SIDE + 0.5) * MIN_SIDE)
    building, district = burned[rows, cols] - 1, squares(np.column_stack([x, y]), DISTRICT)
    points = np.column_stack(centres)
    keys = (squares(points, 1) * len(truth) + building) * (district.max() + 1) + district
    _, first, pixels = np.unique(keys, return_index=True, return_counts=True)
    return building[first], points[first], district[first], pixels


def regions(truth: np.ndarray, centres: np.ndarray, rng: np.random.Generator) -> None:
    whole = np.arange(len(truth)), centres, squares(centres, DISTRICT), np.ones(len(truth), np.int64)
    for view, (building, points, district, size) in zip(VIEWS, (pixel_pieces(truth), whole), strict=True):
        for side in PATCHES:
            held = []
            for _ in range(REGION_DRAWS):
                is_found = (rng.random(len(centres)) < patchy(centres, side, rng))[building]
                blocks, counts = (
                    RegionBlocks(),
                    np.column_stack([size * is_found, size * 0, size * ~is_found]),
                )
                for number in np.unique(district).tolist():
                    rows = district == number
                    blocks.count(number, points[rows], CRS, counts[rows])
                    metrics = {"at": [{"recall": np.average(is_found[rows], weights=size[rows])}]}
                    if found := blocks.intervals(number, metrics, view)["interval"]:
                        held.append(found["recall"][0] <= RECALL <= found["recall"][1])
            print(
                f"Districts' {view} view, errors in patches of {side} m: {np.mean(held):.1%} of {len(held)}"
            )


def main() -> None:
    shapes = shapely.get_parts(geopandas.read_file(PORTO).to_crs(CRS).geometry.to_numpy())
    truth = shapes[shapely.is_valid(shapes) & (shapely.area(shapes) > 0)]
    centres = shapely.get_coordinates(shapely.centroid(truth))
    for side in CELLS:
        with tempfile.TemporaryDirectory() as folder:
            samples(truth, centres, np.random.default_rng(0), folder, side)
    regions(truth, centres, np.random.default_rng(1))


if __name__ == "__main__":
    main()
