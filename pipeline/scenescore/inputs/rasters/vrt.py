"""The files that a VRT refers to. GDAL opens them only when a read reaches them."""

from scenescore.errors import InputError, listing
from scenescore.inputs.locations import exists, is_url, read_bytes, suffix, vrt_members

MAX_NESTING = 8


def check_members(path: str, depth: int = 0) -> None:
    """Raise for absent members. Remote ones are left to the read, which fails for them too."""
    if depth > MAX_NESTING:
        raise InputError(path, f"nests VRTs over {MAX_NESTING} deep", "check that it doesn't refer to itself")
    local = [name for name in vrt_members(path) if not is_url(name) and not name.startswith("/vsi")]
    if absent := [name for name in local if not exists(name)]:
        cause = f"refers to files that don't exist: {listing(absent, 3)}"
        raise InputError(path, cause, "restore them, or build the VRT again")
    for name in local:
        if suffix(name) == ".vrt":
            check_members(name, depth + 1)


def layout(path: str) -> tuple[tuple[int, int] | None, bool]:
    """The first member's block if it is stated, and whether the members are too small to fill the VRT.

    A VRT's own block says nothing of what gets decoded: square tiles would decode strips many times.
    """
    from defusedxml.ElementTree import ParseError, fromstring

    try:
        root = fromstring(read_bytes(path))
    except (ParseError, ValueError) as error:
        raise InputError(path, f"is not plain XML: {error}", "build the VRT again") from error
    places = root.findall("VRTRasterBand[1]/*/DstRect")
    covered = sum(float(place.get("xSize", 0)) * float(place.get("ySize", 0)) for place in places)
    gaps = 0 < covered < 0.999 * float(root.get("rasterXSize", 0)) * float(root.get("rasterYSize", 0))
    member = root.find("VRTRasterBand[1]/*/SourceProperties")
    sides = ["" if member is None else member.get(key, "") for key in ("BlockYSize", "BlockXSize")]
    rows, cols = (int(side) if side.isdecimal() else 0 for side in sides)
    return (rows, cols) if rows and cols else None, gaps
