"""Numbers, names and tables as text."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import takewhile

from scenescore.errors import printable

NAME_WIDTH = 30

Row = Sequence[str]


def number(value: float | None, digits: int = 3) -> str:
    return "–" if value is None else f"{value:,}" if isinstance(value, int) else f"{value:,.{digits}f}"


def rate_text(value: float | None, every: int = 5) -> str:
    """A rate to three digits, or more if it would round up to a goal that it missed, as 0.8997 to 0.900.

    Goals are taken to lie at `every` hundredths. A table would be ragged if each hundredth counted.
    """
    digits = 3
    while value and value < round(value, digits) == round(round(value * 100 / every) * every / 100, 2):
        digits += 1
    return number(value, digits)


def significant(value: float | None) -> str:
    """Three significant digits, for a rate that may be tiny and must not look like 0."""
    return "–" if value is None else f"{value:.3g}"


def percent(share: float) -> str:
    """A share as a percentage, which is never rounded to 0% or 100%."""
    if share in (0, 1):
        return f"{share:.0%}"
    if not 0.001 <= share <= 0.999:
        return "over 99.9%" if share > 0.999 else "under 0.1%"
    return f"{share:.{len(rate_text(share, 1)) - 4}%}"


def interval_text(interval: Sequence[float] | None, style: str = ".3f") -> str:
    return f"{interval[0]:{style}} to {interval[1]:{style}}" if interval else "–"


def text_table(rows: Sequence[Row], text_columns: int = 1) -> str:
    """The first row is the heading. Text stands left and numbers right; a row of one cell stands alone."""
    cells = [[printable(cell.replace("\n", " ")) for cell in row] for row in rows]
    widths = [max(len(row[i]) for row in cells if len(row) > 1) for i in range(len(cells[0]))]
    lines = [
        "  ".join(
            cell.ljust(width) if i < text_columns else cell.rjust(width)
            for i, (cell, width) in enumerate(zip(row, widths, strict=False))
        ).rstrip()
        for row in cells
    ]
    return "\n".join([lines[0], "─" * (sum(widths) + 2 * len(widths) - 2), *lines[1:]])


def heading(name: str) -> str:
    return name[:1].upper() + name[1:]


def short(name: str, most: int = NAME_WIDTH) -> str:
    half = most // 2
    return name if len(name) <= most else f"{name[: half - 1]}…{name[-half:]}"


def short_names(names: Iterable[str], most: int = NAME_WIDTH) -> dict[str, str]:
    """Each name shortened. Those that would then read alike show the part in which they differ."""
    shown = {name: short(name, most) for name in names}
    for alike in _alike(shown):
        shown |= {name: f"{name[: most // 3]}…{part}" for name, part in _differing(alike, most // 2).items()}
    return shown


def _alike(shown: dict[str, str]) -> list[list[str]]:
    by_text = defaultdict(list)
    for name, text in shown.items():
        by_text[text].append(name)
    return [names for names in by_text.values() if len(names) > 1]


def _differing(names: list[str], width: int) -> dict[str, str]:
    shared = len(list(takewhile(lambda letters: len(set(letters)) == 1, zip(*names, strict=False))))
    start = max(shared - width // 3, 0)
    parts = {name: name[start : start + width] + "…" * (len(name) > start + width) for name in names}
    for alike in _alike(parts):
        parts |= {name: parts[name] + more for name, more in _differing(alike, width).items()}
    return parts
