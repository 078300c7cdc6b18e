"""A plan, and how its inputs are read, for a terminal."""

from scenescore.config.schema import Config
from scenescore.errors import count_of, printable
from scenescore.geometry.crs import crs_name
from scenescore.io.raster import Raster
from scenescore.io.vector.vector import Vector
from scenescore.metrics import AnyMetrics
from scenescore.redaction import redact_path
from scenescore.report.phrases import read_as_lines
from scenescore.report.text import Row, short, short_names, text_table
from scenescore.scenes.scene import Plan

MOST_SCENES = 24


def plan_text(config: Config, plan: Plan, read_as: AnyMetrics, pixels: int, tiles: int) -> str:
    """`pixels` and `tiles` are what the scan would read."""
    rows: list[Row] = [["scene", "prediction", "truth", "grid"]]
    names = short_names(scene.id for scene in plan.scenes[:MOST_SCENES])
    for scene in plan.scenes[:MOST_SCENES]:
        grid = scene.grid
        size = f"{grid.width:,} × {grid.height:,}, {crs_name(grid.georef.crs)}" if grid else "none"
        rows.append(
            [names[scene.id], _file(scene.prediction, "empty"), _file(scene.truth, "background"), size]
        )
    if len(plan.scenes) >= len(rows):
        rows.append([f"and {len(plan.scenes) - len(rows) + 1:,} more scenes"])
    totals = [count_of(len(plan.scenes), "scene"), f"{' and '.join(plan.views)} view"]
    if tiles:
        totals.append(f"{pixels / 1e6:,.1f} megapixels in {count_of(tiles, 'tile')}")
    output = printable(str(config.output))
    outlook = f"Plan: {'; '.join(totals)}. Results will go to {output}"
    return "\n\n".join([text_table(rows, 4), read_as_text(read_as), outlook])


def read_as_text(read_as: AnyMetrics) -> str:
    lines = read_as_lines(read_as)
    width = max(len(label) for label, _ in lines)
    return printable("\n".join(["Read as", *(f"  {label:{width}}  {text}" for label, text in lines)]))


def _file(file: Raster | Vector | None, absent: str) -> str:
    if file is None:
        return absent
    name = short(redact_path(file.source.path).rstrip("/").rpartition("/")[2])
    return f"{name} ({file.dtype if isinstance(file, Raster) else 'shapes'})"
