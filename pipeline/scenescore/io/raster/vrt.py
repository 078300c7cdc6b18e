"""The layout of a VRT, from its XML."""

import os
import re
from copy import deepcopy
from xml.etree.ElementTree import Element, SubElement, tostring

from scenescore.errors import InputError, listing
from scenescore.geometry.crs import parse_crs
from scenescore.geometry.grid import Georef
from scenescore.io.companions import vrt_member, vrt_members
from scenescore.io.paths import gdal_path, is_url, suffix
from scenescore.io.raster.layout import EVERYWHERE, Band, Edges, Layout, Member
from scenescore.io.session import once
from scenescore.io.storage import exists, read_bytes

MAX_NESTING = 8

# The parts of a source that leave the member's values as they are.
_PLAIN_PARTS = {
    *("SourceFilename", "OpenOptions", "SourceBand", "SourceProperties"),
    *("SrcRect", "DstRect", "NODATA", "UseMaskBand"),
}


def check_members(path: str, depth: int = 0) -> None:
    """Raise for absent members. Remote ones are left to the read, which fails for them too."""
    check_depth(path, depth)
    members = once(vrt_members, path)
    local = [name for name in members if not is_url(name) and not name.startswith("/vsi")]
    if absent := [name for name in local if not exists(name)]:
        cause = f"refers to files that don't exist: {listing(absent, 3)}"
        raise InputError(path, cause, "restore them, or build the VRT again")
    for name in local:
        if suffix(name) == ".vrt":
            check_members(name, depth + 1)


def check_depth(path: str, depth: int) -> None:
    if depth > MAX_NESTING:
        raise InputError(path, f"nests VRTs over {MAX_NESTING} deep", "check that it doesn't refer to itself")


def vrt_layout(path: str) -> Layout:
    from defusedxml.ElementTree import ParseError, fromstring

    try:
        root = fromstring(read_bytes(path))
        for element in (*root.iter("SourceFilename"), *root.iter("SourceDataset")):
            element.text, element.attrib = _gdal_name(path, element), {}
        warp = root.find("GDALWarpOptions")
        return _mosaic_layout(root) if warp is None else _warp_layout(root, warp)
    except (ParseError, ValueError) as error:
        raise InputError(path, f"is not a plain VRT: {error}", "build the VRT again") from error


def _gdal_name(path: str, element: Element) -> str:
    """A name that GDAL can open from any folder."""
    name = (element.text or "").strip()
    if is_url(location := vrt_member(path, element)) and suffix(location) == ".vrt":
        return location  # its XML is fetched too
    if {key.lower(): value for key, value in element.items()}.get("relativetovrt") != "1" or is_url(name):
        return name
    if subdataset := re.fullmatch(r'(\w\w+:"?)([^":]+)("?:.*)', name):  # such as NETCDF:"a.nc":score
        return subdataset[1] + os.path.join(os.path.dirname(path), subdataset[2]) + subdataset[3]
    return name if name.startswith("/vsi") else location


def _mosaic_layout(root: Element) -> Layout:
    first = root.find("VRTRasterBand[1]/*/SourceProperties")
    sides = ["" if first is None else first.get(key, "") for key in ("BlockYSize", "BlockXSize")]
    rows, cols = (int(side) if side.isdecimal() else 0 for side in sides)
    bands = tuple(_band(band, "subClass" in root.attrib) for band in root.iterfind("VRTRasterBand"))
    names = {member.name for band in bands for member in band.members}
    masks = [member for band in root.iterfind(".//MaskBand/VRTRasterBand") for member in _band(band).members]
    repeated = bool(masks) and all(member.band is None and member.name in names for member in masks)
    return Layout(bands, (rows, cols) if rows and cols else None, masks_repeated=repeated)


def _band(band: Element, computed: bool = False) -> Band:
    sources = [child for child in band if child.tag.endswith("Source")]
    if computed or not sources or any(source.find("SourceFilename") is None for source in sources):
        return Band.of([], computed=True)
    return Band.of([_member(source) for source in sources], band.get("subClass") == "VRTDerivedRasterBand")


def _member(source: Element) -> Member:
    band, nodata = source.findtext("SourceBand", "1").strip(), source.findtext("NODATA")
    part, target = _edges(source.find("SrcRect")), _edges(source.find("DstRect"))
    interpolated = source.tag == "AveragedSource" or not source.get("resampling", "near").lower().startswith(
        "near"
    )
    shifts = {edge - start for start, edge in zip(part[::2], target[::2], strict=True)}
    drops = {edge - start for start, edge in zip(part[1::2], target[1::2], strict=True)}
    aligned = len(shifts) == len(drops) == 1 and not any(shift % 1 for shift in shifts | drops)
    altered = (interpolated and not aligned) or any(child.tag not in _PLAIN_PARTS for child in source)
    return Member(
        source.findtext("SourceFilename", ""),
        int(band) if band.isdecimal() else None,
        target,
        part,
        nodata=None if nodata is None else float(nodata),
        options=_open_options(source),
        xml=_xml(source) if altered or not band.isdecimal() else "",
    )


def _open_options(element: Element) -> tuple[tuple[str, str], ...]:
    return tuple((item.get("key", ""), item.text or "") for item in element.iterfind("OpenOptions/OOI"))


def _edges(rectangle: Element | None) -> Edges:
    if rectangle is None:
        return EVERYWHERE
    x, y, width, height = (float(rectangle.get(key, "")) for key in ("xOff", "yOff", "xSize", "ySize"))
    return x, y, x + width, y + height


def _warp_layout(root: Element, warp: Element) -> Layout:
    """A plain warp by nearest neighbour is a member on another grid. Any other is left to GDAL."""
    count = len(root.findall("VRTRasterBand"))
    source, target = (_warp_frame(warp, *tags) for tags in (("Src", "Source"), ("Dst", "Target")))
    keys = {option.get("key") for option in warp.iterfind(".//ReprojectionTransformer/Options/Option")}
    name, options = warp.findtext("SourceDataset", ""), _open_options(warp)
    members: dict[int, list[Member]] = {}
    if source and target and "COORDINATE_OPERATION" not in keys:
        for mapping in warp.iterfind("BandList/BandMapping"):
            stated = mapping.findtext("SrcNoDataReal")
            nodata = None if stated is None else float(stated)
            member = Member(name, int(mapping.get("src", "")), EVERYWHERE, None, source, nodata, options)
            members[int(mapping.get("dst", ""))] = [member]
    plain = (
        len(members) == count
        and warp.findtext("ResampleAlg", "NearestNeighbour") == "NearestNeighbour"
        and warp.find("Cutline") is None
        and _datum(source) == _datum(target)  # GDAL may choose another shift between datums than we would
    )
    bands = tuple(Band.of(members.get(band + 1, []), computed=not plain) for band in range(count))
    return Layout(
        bands, georef=target, warp=None if plain else Member(name, 1, options=options, xml=_xml(root))
    )


def _warp_frame(warp: Element, side: str, srs: str) -> Georef | None:
    if (terms := warp.findtext(f".//{side}GeoTransform")) is None:
        return None
    c, a, b, f, d, e = map(float, terms.split(","))
    return Georef(warp.findtext(f".//{srs}SRS") or None, (a, b, c, d, e, f))


def _datum(georef: Georef | None) -> str | None:
    datum = parse_crs(georef.crs).datum if georef and georef.crs else None
    return datum.name.removesuffix(" ensemble") if datum else None


def lone_source_xml(source: str, height: int, width: int, data_type: str) -> str:
    """A VRT of one band that holds just this source, or only zeros."""
    band = f'<VRTRasterBand dataType="{data_type}" band="1">{source}</VRTRasterBand>'
    return f'<VRTDataset rasterXSize="{width}" rasterYSize="{height}">{band}</VRTDataset>'


def warp_gaps_xml(warped: str, source_height: int, source_width: int) -> str:
    """The same warp of a source of zeros onto a band of ones, so that ones remain where it doesn't reach."""
    from defusedxml.ElementTree import fromstring

    original = fromstring(warped)
    root = Element("VRTDataset", original.attrib)
    SubElement(root, "VRTRasterBand", dataType="Byte", band="1", subClass="VRTWarpedRasterBand")
    root.extend(child for child in original if child.tag in ("BlockXSize", "BlockYSize"))
    warp = SubElement(root, "GDALWarpOptions")
    warp.extend(
        child for child in original.find("GDALWarpOptions") if child.tag in ("Transformer", "Cutline")
    )
    warp.extend(original.findall("GDALWarpOptions/Option[@name='CUTLINE_ALL_TOUCHED']"))
    SubElement(warp, "WorkingDataType").text = "Byte"
    SubElement(warp, "Option", name="INIT_DEST").text = "1"
    SubElement(warp, "Option", name="ERROR_OUT_IF_EMPTY_SOURCE_WINDOW").text = "FALSE"
    SubElement(warp, "SourceDataset").text = lone_source_xml("", source_height, source_width, "Byte")
    SubElement(SubElement(warp, "BandList"), "BandMapping", src="1", dst="1")
    return _xml(root)


def _xml(element: Element) -> str:
    """XML for GDAL to open, which needs its own names for URLs."""
    element = deepcopy(element)
    for name in element.iter("SourceFilename"):
        name.text = gdal_path(name.text or "")
    return tostring(element, encoding="unicode")
