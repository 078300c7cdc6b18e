"""Rasters that are made of other files: VRTs and tile indexes.

GDAL reads their gaps as 0, lays a member's nodata over its neighbours unless told not to, and warps by an
approximation that depends on the window. So the members are read one by one here, and laid together.
"""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np
from rasterio.dtypes import dtype_rev, typename_fwd

from scenescore.config.schema import Source
from scenescore.errors import InputError
from scenescore.geometry.grid import Grid, Window
from scenescore.geometry.masks import both, inside
from scenescore.io.raster.bands import looks_graded, sample_window
from scenescore.io.raster.colours import is_colour_coded
from scenescore.io.raster.gdal import GdalReader
from scenescore.io.raster.layout import Band, Layout, Member
from scenescore.io.raster.markers import can_hold, given_nodata
from scenescore.io.raster.photometric import means_stored_values, stated_brightness
from scenescore.io.raster.ranks import (
    DOUBTFUL,
    GAP,
    MASKED,
    NODATA,
    REAL,
    differs,
    lower,
    member_nodata,
    rank_values,
    replaces_nodata,
)
from scenescore.io.raster.raster import Header, Pixels, Raster, unless_all
from scenescore.io.raster.regrid import read_regridded, read_stretched
from scenescore.io.raster.tile_index import index_layout
from scenescore.io.raster.vrt import (
    check_depth,
    check_members,
    lone_source_xml,
    vrt_layout,
    warp_gaps_xml,
)
from scenescore.io.session import once
from scenescore.redaction import redact

BLOCK_SIDE = 256
OPEN_MEMBERS = 8
SAMPLED_MEMBERS = 8  # opening thousands of members would take longer than scoring a part of them


def open_raster(
    source: Source, name: str, driver: str | None = None, depth: int = 0, **options: str
) -> "GdalReader | VirtualReader":
    """Open the source itself, or one of its members."""
    reader = GdalReader(name, driver, **options)
    is_file = not name.startswith(("<", "/vsi", "vrt://"))
    virtual = reader.file.driver in ("VRT", "GTI") and is_file and "OVERVIEW_LEVEL" not in options
    return VirtualReader(source, reader, depth) if virtual else reader


class OpenMember:
    def __init__(self, source: Source, member: Member, depth: int) -> None:
        self.reader = open_raster(source, member.name, None, depth, **dict(member.options))
        self.header = self.reader.describe()

    @cached_property
    def alpha(self) -> int | None:
        """GDAL calls the last of any four uint8 bands alpha, so that one is believed only if it looks so."""
        header = self.header
        if "alpha" not in header.colours[1:]:
            return None
        band = header.colours.index("alpha", 1) + 1
        if header.dtypes != ("uint8",) * 4:
            return band
        sample = self.reader.read((band,), sample_window(header.grid), False)
        return None if looks_graded(sample.values) else band


class VirtualReader:
    """Belongs to one thread. Use it inside `with_gdal`."""

    def __init__(self, source: Source, whole: GdalReader, depth: int) -> None:
        check_depth(whole.path, depth)
        self.source, self.whole, self.depth = source, whole, depth
        self._stated = whole.describe()
        self._members: dict[tuple, OpenMember] = {}

    def header(self) -> Header:
        self.whole.check()
        if self.whole.file.driver == "VRT":
            check_members(self.whole.path)
        return self.describe()

    def describe(self) -> Header:
        return self._header

    @cached_property
    def _header(self) -> Header:
        """What the file states, and what a few of its members add."""
        header, layout = self._stated, self._layout
        nodata, headers, masked = [], [], header.masked and not layout.masks_repeated
        for band, stated in zip(layout.bands, header.nodata, strict=True):
            zero, fills = False, set[float]()
            for member in band.members[:: len(band.members) // SAMPLED_MEMBERS + 1]:
                opened = self._open(member)
                named = member_nodata(member, opened.header, stated)
                headers.append(opened.header)
                masked |= opened.header.masked or bool(opened.alpha and opened.alpha > len(header.dtypes))
                zero |= 0 in named
                if not (stated or member.xml or band.computed):
                    fills.update(fill for fill in named if fill and not math.isnan(fill))
            # With the members' one nodata value in the header, a run can tell whether it hides a class.
            nodata.append((*stated, *(fills if len(fills) == 1 else ()), *([0.0] if zero else ())))
        if headers and all(member.white_is_zero for member in headers):
            first = headers[0]
            header = replace(header, white_is_zero=True, bits=first.bits, software=first.software)
        return replace(
            header,
            block=layout.block or header.block,
            nodata=tuple(nodata),
            masked=masked,
            lossy=header.lossy or any(member.lossy for member in headers),
        )

    @cached_property
    def _layout(self) -> Layout:
        if self.whole.file.driver == "VRT":
            return once(vrt_layout, self.whole.path)
        return once(_index_layout, self.whole.path)

    def joined_band(self, number: int) -> Band | None:
        """The band, if it lays several files together."""
        band = self._layout.bands[number - 1]
        return band if band.joins_files and not self._layout.warp else None

    def read(self, bands: tuple[int, ...], window: Window, masked: bool) -> Pixels:
        planes, ranked = zip(*(self._read_band(number, window) for number in bands), strict=True)
        values, ranks = _stacked(planes, self._stated.dtypes[bands[0] - 1]), _stacked(ranked, "uint8")
        if self._layout.warp:
            ranks[:, _read_by_block(self._warp_gaps, 1, window) != 0] = GAP
        mask = self.whole.read_mask(bands, window) if masked and not self._only_members_are_masked else None
        if ranks.min(initial=REAL) >= DOUBTFUL:
            return Pixels(values, unless_all(mask))
        lowest = ranks.min(axis=0)
        valid = lowest >= DOUBTFUL
        if is_colour_coded(self.source):  # a colour is nodata only when all of its bands are
            valid = (lowest >= NODATA) & (ranks.max(axis=0) >= DOUBTFUL)
        return Pixels(values, unless_all(both(valid, mask)), unless_all(lowest > GAP))

    @property
    def _only_members_are_masked(self) -> bool:
        if self._stated.masked:
            return self._layout.masks_repeated
        return not self._stated.colour_key and self._header.masked

    def _read_band(self, number: int, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """The band's values in the window, and their ranks."""
        band = self._layout.bands[number - 1]
        return (self._compute if band.computed else self._compose)(number, band, window)

    def _compose(self, number: int, band: Band, window: Window) -> tuple[np.ndarray, np.ndarray]:
        members = band.members_in(window)
        if [part for _, part in members] == [window]:  # most tiles of a mosaic lie within one member
            return self._read_member(number, *members[0])
        values = np.zeros(window.shape, self._stated.dtypes[number - 1])
        ranks = np.zeros(window.shape, np.uint8)
        for member, part in members:
            here = part.slices_in(window)
            offered, offered_ranks = self._read_member(number, member, part)
            if ranks[here].any():
                wins = offered_ranks >= ranks[here]
                np.copyto(values[here], offered, where=wins)
                np.copyto(ranks[here], offered_ranks, where=wins)
            else:
                values[here], ranks[here] = offered, offered_ranks
        return values, ranks

    def _compute(self, number: int, band: Band, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """Let GDAL compute a band.

        A pixel is invalid if any member has no value there, unless the band has a nodata.
        """
        values = _read_by_block(self.whole, number, window)
        ranks = np.full(window.shape, GAP if band.members else REAL, np.uint8)
        for member, part in band.members_in(window):
            here = part.slices_in(window)
            if self._layout.warp and not self._may_hide(member, self._stated.nodata[number - 1]):
                ranks[here] = REAL
                continue
            offered = self._read_member(number, member, part, computed=True)[1]
            better = np.maximum if self._stated.nodata[number - 1] else np.minimum
            known = (ranks[here] > GAP) & (offered > GAP)
            ranks[here] = np.where(known, better(ranks[here], offered), np.maximum(ranks[here], offered))
        return values, ranks

    def _may_hide(self, member: Member, stated: tuple[float, ...]) -> bool:
        """Whether the member may have gaps that the virtual raster's nodata doesn't show."""
        opened = self._open(member)
        header = opened.header
        marked = header.masked or header.colour_key or opened.alpha or any(header.valid_ranges)
        nodata = member_nodata(member, header, stated)
        return bool(marked or nodata or isinstance(opened.reader, VirtualReader))

    def _read_member(
        self, number: int, member: Member, part: Window, computed: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """The member's values in a window of the virtual raster, and their ranks."""
        opened, dtype = self._open(member), self._stated.dtypes[number - 1]
        header, stated, setting = opened.header, self._stated.nodata[number - 1], self.source.nodata
        if member.band is None:
            values = self._read_altered(member, dtype, part)
            return values, np.where(values == 0, DOUBTFUL, REAL).astype(np.uint8)
        if member.band > len(header.dtypes):
            if self._stated.colours[number - 1] == "alpha":  # an index may mix tiles with and without alpha
                _, ranks = self._read_member(1, member._replace(band=1), part)
                return np.full(part.shape, 255, dtype), np.minimum(ranks, DOUBTFUL)
            raise self._error(member, f"has no band {member.band}", "write all the members alike")
        [values], valid, extent = self._place(member, opened, member.band, part, computed)

        nodata = member_nodata(member, header, stated)
        ranks = rank_values(values, nodata, header.valid_ranges[member.band - 1], setting != "none")
        if opened.alpha:
            # A virtual raster with as many bands as its member passes alpha on, and the config decides what
            # that hides.
            passed_on = len(self._stated.dtypes) >= opened.alpha or setting == "none"
            opaque = self._place(member, opened, opened.alpha, part, False).values[0] != 0
            lower(ranks, opaque, DOUBTFUL if passed_on else MASKED)
        lower(ranks, valid, MASKED)
        lower(ranks, extent, GAP)
        if computed:
            self._check_nodata(number, member, nodata, values, ranks)
            return values, ranks

        kept = differs(values, (member.nodata or 0,)) if replaces_nodata(member, stated) else None
        if member.xml:
            values = self._read_altered(member, dtype, part)
        else:
            self._check_brightness(member, header)
            values = self._converted(member, values, dtype)
        if kept is not None and (dtype.startswith("float") or can_hold(dtype, stated[0])):
            values[~kept] = stated[0]
        self._check_nodata(number, member, nodata, values, ranks)
        lower(ranks, kept, DOUBTFUL)
        # The virtual raster's nodata hides these pixels later, but they must not cover a neighbour's first.
        lower(ranks, differs(values, (*stated, *given_nodata(self.source))), DOUBTFUL)
        return values, ranks

    def _check_nodata(
        self, number: int, member: Member, nodata: tuple[float, ...], values: np.ndarray, ranks: np.ndarray
    ) -> None:
        """The header was made from a sample of the members, so raise for a member that contradicts it."""
        stated = self._stated.nodata[number - 1]
        if self.source.nodata != "auto":
            return
        if 0 in nodata and 0 not in stated and 0 not in self._header.nodata[number - 1]:
            fix = "set `nodata: 0` if 0 marks pixels without a value, or `nodata: none` if it is a value"
            raise self._error(member, "has a nodata of 0, unlike other members", fix)
        for fill in () if stated else self._header.nodata[number - 1]:
            if fill and fill not in nodata and (ranks[values == fill] == REAL).any():
                fix = f"set `nodata: none` if {fill:g} is a value, or `nodata: {fill:g}` if it marks gaps"
                raise self._error(member, f"holds {fill:g} as a value, and it is another's nodata", fix)

    def _place(self, member: Member, opened: OpenMember, band: int, part: Window, computed: bool) -> Pixels:
        """One band of the member on the virtual raster's grid, by nearest neighbour."""
        header, reader = opened.header, opened.reader
        masked = header.masked or (header.colour_key and self.source.nodata == "auto")

        def read(_: Raster, window: Window) -> Pixels:
            pixels = reader.read((band,), window, masked)
            if (computed or member.xml) and isinstance(reader, VirtualReader):
                reader.check_gdal_agrees(band, window, pixels)
            return pixels

        grid = replace(header.grid, georef=member.georef or header.grid.georef)
        stored = Raster(self.source, grid, header.dtypes[band - 1], (band,), (0,), header.block)
        if member.source is not None:
            return read_stretched(stored, member.source, member.target, part, read)
        whole = self._stated.grid
        target = Grid(whole.height, whole.width, self._layout.georef or whole.georef)
        return read_regridded(replace(stored, grid=target, stored_grid=grid), part, read)

    def check_gdal_agrees(self, number: int, window: Window, pixels: Pixels) -> None:
        """Raise if GDAL, which is about to compute something from this raster, lays nodata over values."""
        layers, fills = np.zeros(window.shape, np.int32), {0.0}
        for member, part in self._layout.bands[number - 1].members_in(window):
            layers[part.slices_in(window)] += 1
            fills.update(member_nodata(member, self._open(member).header, ()))
        if layers.max() < 2:
            return
        theirs, ours = self.whole.read((number,), window, False).values[0], pixels.values[0]
        covered = (np.isin(theirs, list(fills)) | np.isnan(theirs)) & (theirs != ours) & (layers > 1)
        if inside(covered, pixels.valid).any():
            cause = (
                "lays a member's nodata over another's values, and a VRT above it computes with the result"
            )
            fix = "build it again with gdalbuildvrt, giving -srcnodata if its members state none"
            raise InputError(redact(self.whole.path), cause, fix)

    def _read_altered(self, member: Member, dtype: str, part: Window) -> np.ndarray:
        xml = lone_source_xml(member.xml, *self._stated.grid.window.shape, typename_fwd[dtype_rev[dtype]])
        return _read_by_block(self._open(Member(xml, 1)).reader, 1, part)

    def _converted(self, member: Member, values: np.ndarray, dtype: str) -> np.ndarray:
        """A VRT states its type, and GDAL rounds and clamps to it. An index just takes that of one tile."""
        if np.can_cast(values.dtype, dtype):
            return values.astype(dtype, copy=False)
        if self.whole.file.driver == "GTI":
            raise self._error(
                member, f"holds {values.dtype} values, not {dtype}", "write all the tiles alike"
            )
        if dtype.startswith("float"):
            with np.errstate(over="ignore"):
                return values.astype(dtype)
        rounded = np.trunc(np.nan_to_num(values) + np.copysign(0.5, np.nan_to_num(values)))
        return np.clip(rounded, np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)

    def _check_brightness(self, member: Member, header: Header) -> None:
        if means_stored_values(self.source) or not (
            header.palette or header.white_is_zero or self._stated.palette
        ):
            return
        if stated_brightness(header) != stated_brightness(self._header):
            fix = "write the members alike, or set `values` or `scale` if their stored values mean the same"
            raise self._error(member, "differs from it in which values are bright", fix)

    def _error(self, member: Member, cause: str, fix: str) -> InputError:
        return InputError(redact(self.whole.path), f"its member {redact(member.name)} {cause}", fix)

    def _open(self, member: Member) -> OpenMember:
        key = member.name, member.options
        opened = self._members.pop(key, None) or OpenMember(self.source, member, self.depth + 1)
        self._members[key] = opened
        if len(self._members) > OPEN_MEMBERS:
            del self._members[next(iter(self._members))]
        return opened

    @cached_property
    def _warp_gaps(self) -> GdalReader:
        assert self._layout.warp
        shape = self._open(self._layout.warp).header.grid.window.shape
        return GdalReader(warp_gaps_xml(self._layout.warp.xml, *shape))


def _stacked(planes: tuple[np.ndarray, ...], dtype: str) -> np.ndarray:
    """The planes as one array. A lone plane is not copied."""
    return np.ascontiguousarray(planes[0][None] if len(planes) == 1 else planes, dtype)


def _index_layout(path: str) -> Layout:
    header = GdalReader(path).describe()
    return index_layout(path, header.grid, len(header.dtypes))


def _read_by_block(reader: "GdalReader | VirtualReader", band: int, window: Window) -> np.ndarray:
    """Ask GDAL for the same blocks whatever the window, as what it computes depends on the request."""
    header = reader.describe()
    rows, cols = (side * max(BLOCK_SIDE // side, 1) for side in header.block)
    values = np.empty(window.shape, header.dtypes[band - 1])
    for row in range(window.row // rows * rows, window.row + window.height, rows):
        for col in range(window.col // cols * cols, window.col + window.width, cols):
            block = Window(row, col, rows, cols).intersection(header.grid.window)
            part = block.intersection(window)
            values[part.slices_in(window)] = reader.read((band,), block, False).values[0][
                part.slices_in(block)
            ]
    return values
