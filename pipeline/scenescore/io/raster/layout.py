"""What a VRT or a tile index is made of: which files lie where in each of its bands."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from scenescore.geometry.grid import Georef, Window

Edges = tuple[float, float, float, float]  # left, top, right and bottom, in pixels
EVERYWHERE: Edges = (0, 0, 2.0**31, 2.0**31)

_ROUNDING = 1e-3  # pixels: members that meet on a pixel's centre leave no gap


class Member(NamedTuple):
    name: str  # as GDAL opens it
    band: int | None  # None where the member's mask is read as values
    target: Edges = EVERYWHERE  # where it lies in the virtual raster
    source: Edges | None = EVERYWHERE  # the part of it that lies there; None if georeferencing places it
    georef: Georef | None = None  # its georeferencing, if the virtual raster overrides the member's
    nodata: float | None = None  # the nodata that the virtual raster gives it, in addition to its own
    options: tuple[tuple[str, str], ...] = ()  # GDAL's open options
    xml: str = ""  # how the VRT scales, looks up or interpolates its values, if it does


@dataclass(frozen=True)
class Band:
    members: tuple[Member, ...]  # later ones lie on top
    windows: np.ndarray  # for each member, the edges of the pixels whose centres it covers
    computed: bool  # only GDAL can give the values, and the members just tell where there are none

    @classmethod
    def of(cls, members: list[Member], computed: bool = False) -> "Band":
        edges = np.array([member.target for member in members]).reshape(-1, 4)
        windows = np.floor(edges + 0.5 + np.array([-1, -1, 1, 1]) * _ROUNDING).astype(np.int64)
        return cls(tuple(members), windows, computed)

    @cached_property
    def joins_files(self) -> bool:
        """Whether it lays several files together, each of them once."""
        return not self.computed and 1 < len(self.members) == len({member.name for member in self.members})

    def members_in(self, window: Window) -> list[tuple[Member, Window]]:
        """The members that reach into the window, each with its part of the window."""
        return self.places_near(window, window)

    def places_near(self, window: Window, whole: Window) -> list[tuple[Member, Window]]:
        """The members that reach into the window, each with its part of `whole`."""
        edges = np.clip(self.windows, window.bounds[:2] * 2, window.bounds[2:] * 2)
        found = np.flatnonzero((edges[:, :2] < edges[:, 2:]).all(axis=1))
        places = np.clip(self.windows[found], whole.bounds[:2] * 2, whole.bounds[2:] * 2)
        return [
            (self.members[index], Window(top, left, bottom - top, right - left))
            for index, (left, top, right, bottom) in zip(found, places.tolist(), strict=True)
        ]


class Layout(NamedTuple):
    bands: tuple[Band, ...]
    # The first member's block. A VRT's own says nothing of what gets decoded, and square tiles would decode
    # strips many times.
    block: tuple[int, int] | None = None
    georef: Georef | None = None  # the georeferencing by which members are placed
    masks_repeated: bool = False  # its mask band only repeats the masks of its members
    warp: Member | None = None  # the source of a warp that GDAL has to compute, with the XML of the whole
