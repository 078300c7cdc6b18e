"""What the scores of a run mean. It is decided once, from all of them, never from one tile or file."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from scenescore.errors import InputError

DEFAULT_THRESHOLD = 0.5
SLACK = 1e-3
PERCENT_MOST, BYTE_MOST = 100, 255

# Integers and floats as stored; scores after a scale, an activation or a label lookup; and `scale: 1`.
Family = Literal["integer", "float", "scaled", "stated"]


@dataclass(frozen=True)
class Span:
    """The range of one family's finite scores, before any division by 255, and a file at each end."""

    low: tuple[float, str]
    high: tuple[float, str]

    def joined(self, other: "Span") -> "Span":
        return Span(min(self.low, other.low), max(self.high, other.high))

    @property
    def file(self) -> str:
        return (self.low if self.low[0] < -SLACK else self.high)[1]

    def __str__(self) -> str:
        return f"{self.low[0]:g} to {self.high[0]:g}"


Spans = Mapping[Family, Span]


@dataclass(frozen=True)
class Units:
    name: Literal["probability", "mask", "value / 255", "own"]
    spans: Spans

    @property
    def from_0_to_1(self) -> bool:
        return self.name != "own"

    @property
    def span(self) -> Span:
        spans = self.spans.values()
        return Span(min(span.low for span in spans), max(span.high for span in spans))


def divisor_for(spans: Spans) -> int:
    """What divides the stored integers."""
    span = spans.get("integer")
    return BYTE_MOST if span and span.low[0] >= 0 and PERCENT_MOST < span.high[0] <= BYTE_MOST else 1


def decide_units(spans: Spans) -> Units:
    divisor = divisor_for(spans)
    by_type = {
        family: span
        for family, span in spans.items()
        if span.low[0] < -SLACK or span.high[0] > (1 + SLACK) * (divisor if family == "integer" else 1)
    }
    if not by_type:
        stored = "value / 255" if divisor > 1 else "mask"
        return Units(stored if set(spans) == {"integer"} else "probability", spans)  # type: ignore[arg-type]
    # Zeros mean the same in any units, and `scale: 1` declares that a file's scores are in their own.
    others = [
        span for family, span in spans.items() if family not in (*by_type, "stated") and span.high[0] > 0
    ]
    if others:
        odd = next(iter(by_type.values()))
        raise InputError(
            odd.file,
            f"its scores ({odd}) can't be pooled with those of {others[0].file}, which read as 0 to 1",
            "give each prediction the `scale` or `activation` that brings it to the same units",
        )
    return Units("own", spans)
