"""Every config key, defined once: validation, the JSON Schema and the reference page come from here."""

from dataclasses import dataclass
from os import PathLike
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BeforeValidator, ConfigDict, Field, FiniteFloat, model_validator
from pydantic.json_schema import SkipJsonSchema

from scenescore.config.cluster import Cluster
from scenescore.config.section import AnyCase, OneOrMore, PathText, Section, Text

MAX_TILE_SIZE = 16_384
MAX_MARGIN = 256
MAX_CLASSES = 2_000
MAX_SHIFT = 10_000
FRACTION_MIN_COVER = 0.01  # one house in a hectare; few pixels of that size are half built on

Share = Annotated[float, Field(ge=0, le=1)]
Step = Annotated[float, Field(ge=-MAX_SHIFT, le=MAX_SHIFT)]
Numbers = Annotated[tuple[FiniteFloat, ...], Field(min_length=1, max_length=1000), OneOrMore]
Colour = Annotated[str, Field(pattern="^#[0-9a-fA-F]{6}$")]
Labels = Annotated[tuple[FiniteFloat | Colour, ...], Field(min_length=1, max_length=1000), OneOrMore]
Shares = Annotated[tuple[Share, ...], Field(max_length=100), OneOrMore]
BandName = Annotated[str, Field(pattern=r"[^\d\s.+-]")]
Bands = Annotated[tuple[Annotated[int, Field(ge=1)] | BandName, ...], Field(min_length=1), OneOrMore]
SceneIds = tuple[Text, ...] | PathText
View = Annotated[Literal["pixel", "object"], AnyCase]


@dataclass(frozen=True, eq=False)
class InMemory:
    """An array or a GeoDataFrame in place of a file.

    It hashes by identity, since the data itself is unhashable.
    """

    value: Any


Format = Literal[
    "csv",
    "dota",
    "fgb",
    "geojson",
    "geojsonl",
    "geoparquet",
    "gpkg",
    "labelme",
    "ogr",
    "raster",
    "shp",
    "voc",
    "xbd",
    "yolo",
    "zip",
]


class StatedBand(NamedTuple):
    names: tuple[str, ...] = ()
    scale: float | None = None
    offset: float | None = None
    nodata: float | None = None


class StatedBands(NamedTuple):
    """What a STAC item says of a file's bands."""

    each: tuple[StatedBand, ...]
    shared: StatedBand
    of_asset: bool  # whether `each` lists this file's bands, and not those of all the item's files


class Source(Section):
    """An input file in its long form. A plain path is the short form."""

    path: PathText
    """A file, a URL, a folder, a path with `*`, a STAC catalogue, or a pattern with `{id}` and other
    placeholders."""
    asset: Text | None = None
    """Which file of each STAC item to read. Needed when there are several. `none` reads the items'
    outlines."""
    format: Annotated[Format, AnyCase] | None = None
    """The file's format, where its name doesn't tell. `ogr` is any other format of shapes that GDAL reads."""
    kind: Annotated[Literal["scores", "labels", "instances", "fraction"], AnyCase] | None = None
    """What a raster holds: scores to rank, class labels, an id for each object, or the built share of each
    pixel. Needed where its values don't tell."""
    band: Bands | None = None
    """The band to read, by name or from 1; with `classes`, one for each class. Needed when several differ."""
    layer: Text | None = None
    """The vector layer, or the NetCDF or Zarr variable. Needed when there are several."""
    where: Text | None = None
    """An SQL condition (SQLite's dialect) that picks features, such as `status = 'built'`."""
    scale: FiniteFloat | None = None
    """Score = stored value × scale + offset. Overrides the file's own."""
    offset: FiniteFloat | None = None
    """See `scale`."""
    activation: Annotated[Literal["sigmoid", "softmax"], AnyCase] | None = None
    """Turns logits into probabilities, after `scale`. `softmax` runs over all the bands."""
    nodata: Annotated[Literal["auto", "none"] | float | tuple[float, ...], AnyCase] = "auto"
    """The stored value that marks pixels to ignore: `auto` (the file's), `none`, a number or a list."""
    nodata_means: Annotated[Literal["ignore", "background"], AnyCase] | None = None
    """What the pixels under nodata, NaN, alpha or a mask band are. Default: ignored, unless they seem to
    hide a class."""
    values: Literal["nonzero"] | Labels | dict[str, Labels] | None = None
    """The labels that mean building, or `nonzero`; with `classes`, a map from each class to its labels. A
    label is a number, or a colour in quotes such as `"#0000ff"`."""
    crs: Text | None = None
    """Overrides the file's CRS, such as `EPSG:3857`. `none` says that it has none."""
    shift: tuple[Step, Step] | None = None
    """Moves the input by `[east, north]` in true metres. Without a CRS, by pixels to the right and up."""
    score_column: Text | None = None
    """The column of scores. `score`, `confidence` and `conf` are found unasked; `none` reads no scores.
    In YOLO files, `second` or `last`; in DOTA's labels, `last`."""
    class_column: Text | None = None
    """The column of class names. `class` is found unasked; `none` reads no classes."""
    scene_column: Text | None = None
    """The column that names each row's scene. Found unasked in SpaceNet CSV and COCO files. On a COCO file,
    `image_id` pairs by id and not by file name."""
    geometry_column: Text | None = None
    """The column of WKT or WKB shapes, where a table has several. In COCO and YOLO, `bbox` or
    `segmentation`; in xBD, `xy` or `lng_lat`."""
    explode: bool | None = None
    """Whether each part of a multipart feature is an object of its own."""
    duplicates: Annotated[Literal["drop", "keep"], AnyCase] | None = None
    """Whether a feature that repeats an earlier one is dropped, or is an object of its own."""
    missing: Annotated[Literal["error", "empty", "background", "skip"], AnyCase] = "error"
    """What an absent file means, or a scene that the file has nothing for: `empty` (no detections),
    `background` (no buildings) or `skip`.
    """
    data: SkipJsonSchema[Any] = Field(default=None, exclude=True, repr=False)
    stated: SkipJsonSchema[Any] = Field(default=None, exclude=True, repr=False)

    @model_validator(mode="before")
    @classmethod
    def _from_short_form(cls, value: Any) -> Any:
        return {"path": value} if isinstance(value, str | PathLike) else value

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.scale == 0:
            raise ValueError("`scale` can't be 0")
        groups = self.values.values() if isinstance(self.values, dict) else [self.values or ()]
        if len({isinstance(label, str) for labels in groups for label in labels}) > 1:
            raise ValueError("`values` mixes numbers and colours, so keep one kind")
        if self.kind in ("scores", "fraction") and self.values is not None:
            raise ValueError(f"`values` picks labels, which `kind: {self.kind}` doesn't have, so keep one")
        if self.kind == "instances" and self.values not in (None, "nonzero"):
            raise ValueError("with `kind: instances` every id but 0 is a building, so remove `values`")
        if not isinstance(self.data, InMemory | None):
            raise ValueError("`data` is not a key")
        if not isinstance(self.stated, StatedBands | None):
            raise ValueError("`stated` is not a key")
        return self


# The short form has to show in the JSON Schema, or editors flag it.
Input = Annotated[Source, BeforeValidator(lambda value: value, json_schema_input_type=str | Source)]


class SceneEntry(Section):
    """One scene, or a pattern of them."""

    id: Text | None = None
    """A unique name. Default: the prediction's file stem, or the pattern's `{id}`."""
    prediction: Input
    """A raster of scores, a mask, or shapes with or without scores."""
    truth: Input | None = None
    """Footprints, a mask or an annotation file."""
    background: bool = False
    """Says that the scene has no buildings, in place of `truth`."""
    image: Input | None = None
    """The imagery: the grid where the prediction has none, and the backdrop of pictures."""
    aoi: Input | None = None
    """Score only inside these polygons or this mask."""
    ignore: Input | None = None
    """Score nothing inside these polygons or this mask."""
    mosaic: bool | None = None
    """Whether a pattern's files are pieces of one scene. Needed when scenes overlap and share their truth."""
    include: SceneIds | None = None
    """Score only these scenes: a list of ids, or a file with one on each line."""
    exclude: SceneIds | None = None
    """Leave these scenes out: a list of ids, or a file with one on each line."""
    tags: dict[str, str] = {}
    """Results are also grouped by each tag."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.truth is None and not self.background:
            raise ValueError("give `truth`, or `background: true` for a scene without buildings")
        if self.truth is not None and self.background:
            raise ValueError("`truth` and `background: true` contradict each other, so keep one")
        return self


class Regions(Source):
    """Polygons by which results are also grouped."""

    by: Text | Annotated[tuple[Text, ...], Field(min_length=1, max_length=10)]
    """The column that names each region, or a column for each level with the widest first."""

    @property
    def levels(self) -> tuple[str, ...]:
        return (self.by,) if isinstance(self.by, str) else tuple(dict.fromkeys(self.by))


class Sample(Regions):
    """The cells of a stratified random sample. The truth covers them, and only they are scored."""

    by: Text
    """The column that names each cell's stratum."""
    sizes: dict[Text, Annotated[int, Field(ge=1, le=10**15)]]
    """For each stratum, how many cells it has in the whole population, drawn or not."""


class PixelOptions(Section):
    """The pixel view."""

    thresholds: Numbers | None = None
    """Scores at which to count; a pixel at or above one is detected. Default: 0.5 for scores from 0 to 1,
    and `min_cover` with fractions."""
    all_touched: bool = False
    """Burn every pixel that a footprint touches, not only those whose centre is inside."""
    min_cover: Annotated[float, Field(gt=0, le=1)] | None = None
    """A pixel is a building from this covered share up, wherever its centre is. Default: 0.01 with
    fractions."""
    ignore_boundary: float = Field(0, ge=0, le=MAX_MARGIN)
    """Ignore each pixel within this many pixels of the other truth class."""
    tolerance: float = Field(0, ge=0, le=MAX_MARGIN)
    """Add relaxed precision and recall, which forgive this many pixels."""
    boundary_width: int = Field(0, ge=0, le=MAX_MARGIN)
    """Add `boundary_iou`, which compares the bands of this many pixels inside each mask's edge."""
    max_error: float = Field(1e-4, gt=0, le=1)
    """The most by which binning may move the overall AUC or AP before another pass looks closer."""
    resolution: Annotated[FiniteFloat, Field(gt=0)] | None = None
    """Pixel size in metres (without a CRS, in the shapes' units) when no input has a grid."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.all_touched and self.min_cover:
            raise ValueError("`all_touched` and `min_cover` are two ways to burn footprints, so keep one")
        return self


class ObjectOptions(Section):
    """The object view."""

    protocol: Annotated[Literal["default", "coco", "voc", "spacenet"], AnyCase] = "default"
    """The rules of matching and of AP."""
    iou_thresholds: (
        Annotated[
            tuple[Annotated[float, Field(gt=0, le=1)], ...], Field(min_length=1, max_length=50), OneOrMore
        ]
        | None
    ) = None
    """The IoU that a match needs. Default: 0.5, or 0.50 to 0.95 under `coco`."""
    max_distance: Annotated[FiniteFloat, Field(gt=0)] | None = None
    """Match centroids within this many metres (pixels without a CRS), in place of IoU."""
    geometry: Annotated[Literal["auto", "polygon", "box", "mask"], AnyCase] = "auto"
    """Compare outlines, their envelopes or their pixels. `auto` takes envelopes when either side is all
    boxes, and pixels under `coco` when both sides have COCO segmentations."""
    min_area: FiniteFloat = Field(0, ge=0)
    """Ignore objects under this many m² (px² without a CRS)."""
    min_detection_area: FiniteFloat = Field(0, ge=0)
    """Remove detections under this many m² (px² without a CRS) before matching. The truth stays whole."""
    min_score: FiniteFloat | None = None
    """Count only detections with at least this score. Curves and AP keep them all."""
    max_detections: Annotated[int, Field(ge=1)] | None = None
    """Keep this many detections for each scene and class, best first. pycocotools keeps 100."""
    threshold: FiniteFloat | None = None
    """The score that turns a raster into objects. Default: 0.5 for scores from 0 to 1."""
    outlines: bool = False
    """Measure how well the matches are drawn: PoLiS, Hausdorff distance, C-IoU, vertex ratio and rotation."""
    dissolve: bool = False
    """Join the shapes that share a wall or overlap, on both sides, so that a block matches its houses."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.iou_thresholds and self.max_distance:
            raise ValueError("`iou_thresholds` and `max_distance` are two ways to match, so keep one")
        return self


class Targets(Section):
    """Operating points to find. Being tuned on the evaluated data, they are reported and never applied."""

    precision: Shares = ()
    """For each, the threshold with the highest recall that reaches this precision."""
    recall: Shares = ()
    """For each, the most precise threshold that reaches this recall."""
    false_positive_rate: Shares = ()
    """For each, the threshold with the highest recall that stays within this rate. Pixel view only."""

    def wanted(self, view: str) -> list[tuple[str, float]]:
        """Each metric and value that has a meaning in the view, in the order of the summary's list."""
        metrics = ("precision", "recall", "false_positive_rate")[: 3 if view == "pixel" else 2]
        return [(metric, value) for metric in metrics for value in getattr(self, metric)]


class Tiles(Section):
    """How scenes are cut. No result depends on it."""

    size: Annotated[int, Field(ge=1, le=MAX_TILE_SIZE)] | None = None
    """A tile's side in pixels. Default: chosen from the file's blocks."""


class Config(Section):
    """A run of scenescore, with the keys of a YAML config.

    Examples
    --------
    >>> config = scenescore.Config(scenes=[{"prediction": "scores.tif", "truth": "buildings.gpkg"}])
    >>> scenescore.run(config, output="runs/checked").summary["run"]["views"]
    ['pixel']
    """

    model_config = ConfigDict(json_schema_extra={"description": "A run of scenescore."})

    scenes: Annotated[tuple[SceneEntry, ...], Field(min_length=1)]
    """What to score."""
    views: Literal["auto"] | Annotated[tuple[View, ...], Field(min_length=1), OneOrMore] = "auto"
    """`pixel`, `object` or both. `auto` is the prediction's own view plus any whose section is written."""
    classes: Annotated[tuple[Text, ...], Field(min_length=1, max_length=MAX_CLASSES), OneOrMore] | None = None
    """Score each of these classes against the rest. Default: every shape is a building."""
    regions: Regions | None = None
    """Results are also grouped by these polygons."""
    sample: Sample | None = None
    """Score only these cells, and estimate the metrics of the population that they were drawn from."""
    pixel: PixelOptions = Field(default_factory=PixelOptions.model_construct)
    """Options of the pixel view."""
    object: ObjectOptions = Field(default_factory=ObjectOptions.model_construct)
    """Options of the object view."""
    targets: Targets = Field(default_factory=Targets.model_construct)
    """Operating points to find."""
    require: Annotated[tuple[Text, ...], OneOrMore] = ()
    """Lines such as `overall.pixel.roc_auc >= 0.9`. The exit status is 3 unless each holds; null fails."""
    tiles: Tiles = Field(default_factory=Tiles.model_construct)
    """How scenes are cut."""
    cluster: Cluster = Field(default_factory=Cluster.model_construct)
    """Where the work runs."""
    output: PathText | None = None
    """The run folder. Default: `runs/<config name>` in the current folder."""
    report: bool = True
    """Whether to draw the results."""
    maps: bool = False
    """Whether to write an error raster for each scene."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.classes and len(set(self.classes)) < len(self.classes):
            raise ValueError("`classes` names a class twice")
        if self.pixel.all_touched and self.has_fractions:
            raise ValueError("fractions are scored by exact cover, so remove `pixel.all_touched`")
        if self.sample and self.object.dissolve:
            raise ValueError(
                "labels that end at a `sample`'s cells cut blocks apart, and `object.dissolve` would count "
                "the pieces, so remove it, or join whole blocks in both layers beforehand"
            )
        return self

    @property
    def has_fractions(self) -> bool:
        """Whether the run compares the built shares of pixels."""
        sides = (side for entry in self.scenes for side in (entry.prediction, entry.truth))
        return any(side and side.kind == "fraction" for side in sides)

    @property
    def min_cover(self) -> float | None:
        """The share from which a pixel is a building. None leaves that to its centre."""
        return self.pixel.min_cover or (FRACTION_MIN_COVER if self.has_fractions else None)
