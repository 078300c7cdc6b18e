"""Checks on rasters of fractions, and on pixels that are too large for the buildings."""

from collections.abc import Iterator, Sequence

from scenescore.config.schema import Config
from scenescore.errors import InputError
from scenescore.io.raster import Raster
from scenescore.io.raster.average import stored_pixels_across
from scenescore.io.vector.vector import Vector
from scenescore.pixel.units import Units
from scenescore.scenes.scene import Plan, Scene
from scenescore.scenes.shares import is_fraction
from scenescore.scenes.validate.fine_masks import unburned_in_masks
from scenescore.scenes.validate.input_stats import InputStats
from scenescore.scenes.validate.raster_values import RasterFile

# A truth's pixels may be this much longer than the prediction's, as one size is in two projections.
MOST_COARSER = 1.25
_KEYS = (
    "set `pixel.min_cover` to the share from which a pixel is a building, or give the prediction "
    "`kind: fraction` if it holds the built share of each pixel"
)


def fraction_errors(config: Config, views: Sequence[str], scenes: Sequence[Scene]) -> Iterator[InputError]:
    """Faults in the headers of rasters of fractions. Each is given once for an entry of the config."""
    found: dict[int, InputError] = {}
    for scene in scenes if config.has_fractions else ():
        if scene.entry not in found and (error := _fraction_error(config, views, scene)):
            found[scene.entry] = error
    return iter(found.values())


def _fraction_error(config: Config, views: Sequence[str], scene: Scene) -> InputError | None:
    for raster in (scene.prediction, scene.truth):
        if not (isinstance(raster, Raster) and is_fraction(raster)):
            continue
        path = raster.source.path
        if "object" in views:
            cause = "it has `kind: fraction`, and a share of a pixel has no outline to match"
            return InputError(path, cause, "set `views: [pixel]`")
        if len(raster.picked) < len(config.classes or ()):
            cause = "it has `kind: fraction`, and fewer bands than there are `classes`"
            return InputError(path, cause, "give it one `band` of fractions for each class")
        if raster.stored_grid and min(stored_pixels_across(raster)) < 1 / MOST_COARSER:
            cause = (
                "its pixels are larger than the prediction's, and don't say where in each the buildings are"
            )
            fix = "average the prediction onto this grid (`gdalwarp -r average -ot Float32`), and score that"
            return InputError(path, cause, fix)
    return None


def hidden_zero_errors(files: Sequence[RasterFile]) -> Iterator[InputError]:
    """For the files of one input of fractions. Some products store the pixels without buildings as nodata."""
    source, marked = files[0].source, [file for file in files if file.stats.marked]
    explained = source.nodata_means or not isinstance(source.nodata, str)
    if marked and not explained and 0 < min(file.stats.low for file in files) <= 1:
        yield InputError(
            marked[0].path,
            "it holds no share of 0, so its nodata, NaN or transparency may be the pixels without buildings",
            f"give the {marked[0].role} `nodata_means: background` if they are, or `nodata_means: ignore` "
            "if they are gaps",
        )


def check_cover(config: Config, plan: Plan, input_stats: InputStats, units: Units) -> None:
    """After the scan. What it finds in the truth's masks goes into `input_stats`, for the notes."""
    if config.has_fractions and not units.from_0_to_1:
        cause = f"it is scored against fractions, but its values ({units.span}) aren't from 0 to 1"
        raise InputError(units.span.file, cause, "give it the `scale` or `activation` that makes them so")
    if not config.min_cover:
        input_stats.in_masks = unburned_in_masks(plan.scenes, config.classes)
    for kind, text, unburned, buildings in _unburned(input_stats):
        if 2 * unburned > buildings:
            entry = next(scene.entry for scene in plan.scenes if isinstance(scene.truth, kind))
            truth = config.scenes[entry].truth
            cause = f"{text}, so the pixels are too large to be judged by their centres"
            raise InputError(truth.path if truth else "truth", cause, _KEYS)


def unburned_notes(input_stats: InputStats) -> list[str]:
    causes = [f"{text} and so burn no pixel" for _, text, unburned, _ in _unburned(input_stats) if unburned]
    if input_stats.in_masks == (0, 0):
        causes.append("The truth's mask is read only at the centres of the prediction's larger pixels")
    return [f"{cause}; `pixel.min_cover` goes by the share covered" for cause in causes]


def _unburned(input_stats: InputStats) -> Iterator[tuple[type, str, int, int]]:
    """For each kind of truth: a phrase, how many buildings hold no centre, and of how many."""
    for kind, things, (unburned, buildings) in (
        (Vector, "footprints", (input_stats.unburned, input_stats.footprints)),
        (Raster, "buildings in a sample of the truth's finer mask", input_stats.in_masks or (0, 0)),
    ):
        yield kind, f"{unburned:,} of {buildings:,} {things} hold no pixel's centre", unburned, buildings
