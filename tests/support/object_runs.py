"""Short ways to run the object view on a few shapes."""

import pyarrow.parquet

import scenescore
from support.factories import UTM, pixel_box, write_vector


class ObjectRun:
    """A finished run of the object view, as its folder holds it."""

    def __init__(self, folder, scenes, **config):
        self.folder = folder / "run"
        scenes = scenes if isinstance(scenes, list) else [scenes]
        settings = {"scenes": scenes, "views": ["object"], "report": False, "output": str(self.folder)}
        self.summary = scenescore.run(settings | config).summary
        self.overall = self.summary["overall"]["object"]
        self.notes = "\n".join(self.summary["notes"])
        self.counts = counts(self.overall)
        self.ap = self.overall["at"][0]["average_precision"]

    def table(self, name):
        return pyarrow.parquet.read_table(self.folder / f"{name}.parquet")

    def column(self, role, name):
        return [row[name] for row in self.table("objects").to_pylist() if row["role"] == role]


def counts(metrics, level=0):
    return tuple(metrics["at"][level][name] for name in ("tp", "fp", "fn"))


def boxes(*edges):
    """Rectangles on the default grid, from tuples of left, top, right and bottom."""
    return [pixel_box(*one) for one in edges]


def shape_scene(folder, truths, detections, scores="falling", crs=UTM, name="scene", **keys):
    """A scene of shapes against shapes. By default the first detection is the best."""
    if isinstance(scores, str):
        scores = [0.9 - 0.8 * i / len(detections) for i in range(len(detections))]
    columns = {} if scores is None else {"score": scores}
    return {
        "id": name,
        "truth": write_vector(folder / f"{name}-truth.parquet", truths, crs=crs),
        "prediction": write_vector(folder / f"{name}-found.parquet", detections, crs=crs, **columns),
        **keys,
    }
