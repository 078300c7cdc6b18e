"""Which of several overlapping members gives a pixel its value."""

import numpy as np

from scenescore.io.raster.layout import Member
from scenescore.io.raster.markers import Range, can_hold, unmarked, without_nan
from scenescore.io.raster.raster import Header

# What a member has at a pixel. The highest rank wins, and the later member among equals. A doubtful pixel,
# such as a nodata of 0, counts unless another member has a real one.
GAP, MASKED, NODATA, DOUBTFUL, REAL = range(5)


def rank_values(
    values: np.ndarray, nodata: tuple[float, ...], limits: Range | None, hide: bool
) -> np.ndarray:
    """Ranks by the values alone. Unless told to `hide`, marked values only give way to a neighbour's."""
    ranks = np.full(values.shape, REAL, np.uint8)
    marked = NODATA if hide else DOUBTFUL
    lower(ranks, differs(values, tuple(fill for fill in nodata if fill != 0)), marked)
    lower(ranks, unmarked(values, (), limits), marked)
    lower(ranks, without_nan(values[None]), NODATA)
    if 0 in nodata:
        lower(ranks, values != 0, DOUBTFUL)
    return ranks


def lower(ranks: np.ndarray, kept: np.ndarray | None, rank: int) -> None:
    """Cap the ranks of all pixels but the kept ones, in place."""
    if kept is not None:
        np.minimum(ranks, kept.view(np.uint8) * np.uint8(REAL - rank) + np.uint8(rank), out=ranks)


def differs(values: np.ndarray, fills: tuple[float, ...]) -> np.ndarray | None:
    return unmarked(values, tuple(fill for fill in fills if can_hold(values.dtype.name, fill)))


def replaces_nodata(member: Member, stated: tuple[float, ...]) -> bool:
    """Whether the VRT writes its nodata in place of the member's.

    Written as 0, a collar would be background.
    """
    return member.nodata is not None and bool(stated) and (stated[0] != 0 or member.nodata == 0)


def member_nodata(member: Member, header: Header, stated: tuple[float, ...]) -> tuple[float, ...]:
    """The member's nodata values, except one that the VRT replaces."""
    nodata = header.nodata[member.band - 1] if member.band and member.band <= len(header.nodata) else ()
    if replaces_nodata(member, stated):
        return tuple(fill for fill in nodata if fill != member.nodata)
    return nodata if member.nodata is None else (*nodata, member.nodata)
