"""What the page asks for. The names are those in its address."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from scenescore.geometry.polygons import Bounds

Verdict = Literal["model", "label", "unsure"]  # the first two say which is wrong
COUNTS = ("tp", "fp", "fn")
PAGE = 24  # cards in the gallery
Position = Annotated[int, Meta(ge=0, le=2**31)]
Number = Annotated[float, Meta(ge=-1e30, le=1e30)]


class Filters(Struct, frozen=True):
    # These choose what is counted.
    threshold: Number | None = None  # None is the run's own
    scene: str | None = None
    level: str | None = None  # the column that names the region
    region: str | None = None
    label: str | None = field(default=None, name="class")
    size: Position | None = None  # in `by_size`
    # These narrow the gallery alone.
    show: Literal["errors", "fp", "fn", "tp", "ignored", "gained", "lost", "marked"] = "errors"
    kind: str | None = None
    low: Number | None = None  # scores
    high: Number | None = None
    true: Position | None = None  # the row and column of a cell of the confusion matrix
    predicted: Position | None = None

    @property
    def named_region(self) -> tuple[str, str] | None:
        return None if self.level is None or self.region is None else (self.level, self.region)

    @property
    def cell(self) -> tuple[int, int] | None:
        return None if self.true is None or self.predicted is None else (self.true, self.predicted)


class Query(Struct, frozen=True):
    run: Position | None = None
    view: Literal["object", "pixel"] | None = None
    sort: Literal["score", "largest", "smallest", "random"] = "score"
    page: Position = 0
    item: Annotated[str, Meta(pattern=r"^\d{1,12}-[0-9a-f]{1,16}$")] | None = None
    verdict: Verdict | None = None
    # A rectangle of the map, and how many pixels of the screen it is wide.
    left: Number = 0
    top: Number = 0
    right: Number = 1
    bottom: Number = 1
    width: Annotated[int, Meta(ge=1, le=16_384)] = 256
    layer: Literal["image", "scores", "pixels"] = "image"
    front: str | None = None  # the scene to draw over any that overlap it
    early: bool = False  # whether a slow picture may come unfinished, to be asked for again

    def __post_init__(self) -> None:
        wide, high = self.right - self.left, self.bottom - self.top
        if not (wide > 0 and 0 < high * self.width / wide <= 16_384):
            raise ValueError("the rectangle is empty or too high")

    @property
    def box(self) -> Bounds:
        return self.left, self.top, self.right, self.bottom

    @property
    def pixel(self) -> float:
        """The side of a pixel of the screen, on the map."""
        return (self.right - self.left) / self.width
