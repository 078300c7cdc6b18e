"""One scene's grid, and how each of its inputs comes to lie on it."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache

from scenescore.config.schema import Config
from scenescore.errors import InputError, raise_all
from scenescore.geometry.crs import crs_name
from scenescore.geometry.grid import Georef, Grid
from scenescore.io.crs import is_none
from scenescore.io.paths import suffix
from scenescore.io.raster import Raster
from scenescore.io.raster.describe import check_size
from scenescore.io.vector import VectorHeader, check_georef
from scenescore.io.vector.run_lengths import wrong_mask_size
from scenescore.io.vector.vector import Vector
from scenescore.scenes.headers import Described, Headers
from scenescore.scenes.image_files import paths_agree
from scenescore.scenes.labels import class_labels
from scenescore.scenes.many_scenes import is_coco
from scenescore.scenes.raster_folders import RasterFolder
from scenescore.scenes.resolution import grid_by_resolution
from scenescore.scenes.role_files import Draft, PairedFile
from scenescore.scenes.scene import Scene
from scenescore.scenes.shares import is_fraction
from scenescore.scenes.shifts import lent_grid, with_shifts

ClassIds = tuple[tuple[str, str], ...]

# In the order in which they give the scene its grid.
_GRID_GIVERS = ("prediction", "image", "truth")
_PIXELS = Georef(None)


def place_with_folders(
    draft: Draft, entry: int, described: dict[str, Described], config: Config, pixel_view: bool
) -> tuple[dict[str, Scene], list[str]]:
    """`place_scene` where an input is a folder of rasters: a scene for each CRS of the prediction."""
    folders = {role: found for role, found in described.items() if isinstance(found, RasterFolder)}
    rasters = (role for role in described if not isinstance(described[role], VectorHeader))
    lead = min(rasters, key=(*_grid_givers(described), "aoi", "ignore").index)
    if isinstance(giver := described[lead], RasterFolder):
        zones = giver.zones() if lead == "prediction" else {"": giver.whole()}
        limited = "aoi" in described or not isinstance(described.get("truth"), VectorHeader | None)
        if lead == "image" and not limited and giver.has_gaps():
            cause = "there are gaps between its images, where every building would count as missed"
            raise InputError(giver.path, cause, f"give the scene an `aoi`, or {giver.per_file}")
    else:
        assert isinstance(giver, Raster)
        zones = {"": giver}
    scenes, notes = {}, []
    for crs, raster in zones.items():
        near = {role: folder.around(raster.grid) for role, folder in folders.items() if role != lead}
        scenes[crs], remarks = place_scene(
            draft, entry, described | near | {lead: raster}, config, pixel_view
        )
        notes += remarks
    return scenes, list(dict.fromkeys(notes))


def place_scene(
    draft: Draft, entry: int, described: dict[str, Described], config: Config, pixel_view: bool
) -> tuple[Scene, list[str]]:
    """The scene, and notes on what was assumed."""
    rasters = {role: file for role, file in described.items() if isinstance(file, Raster)}
    headers = {role: file for role, file in described.items() if isinstance(file, VectorHeader)}
    vectors = {role: _vector(draft, role, headers, config.classes) for role in headers}
    unplaced = [role for role, raster in rasters.items() if raster.grid.georef.crs is None]
    notes = _georeference(rasters)
    for role in ("prediction", "truth"):
        if role in rasters:
            notes += _reading_notes(role, rasters[role], config.classes)

    giver = next((role for role in _grid_givers(rasters) if role in rasters), None)
    grid = None if giver else _stated_grid(vectors, headers)
    giver = giver or ("aoi" if not grid and "aoi" in rasters else None)
    picture = lent_grid(giver, rasters[giver], giver not in unplaced) if giver else grid
    if any(file.source.shift for file in draft.files.values()):
        rasters, vectors = with_shifts(rasters, vectors, headers, unplaced, picture)
    grid = rasters[giver].grid if giver else grid
    picture = rasters["image"].grid if "image" in rasters else picture
    for role, header in headers.items():
        if header.in_pixels and picture:
            vectors[role] = _drawn_on(picture, vectors[role], header)

    georef = (
        grid.georef
        if grid
        else Georef(next((header.crs for header in headers.values() if header.count), None))
    )
    raise_all(_georef_errors(rasters, vectors, headers, georef))
    if grid is None and pixel_view:
        grid = grid_by_resolution(draft.id, vectors, headers, georef.crs, config.pixel.resolution)
    if grid is None and rasters:
        fix = "give the scene an `image`, or give `ignore` as polygons"
        raise InputError(rasters["ignore"].source.path, "is a mask, and its scene has no grid", fix)

    placed: dict[str, Raster | Vector] = dict(vectors)
    placed |= {role: raster.on(grid) for role, raster in rasters.items() if grid and role != "image"}
    tags = {name: value for name, value in draft.values.items() if name != "id"} | config.scenes[entry].tags
    prediction, truth, aoi, ignore = map(placed.get, ("prediction", "truth", "aoi", "ignore"))
    return Scene(draft.id, entry, prediction, truth, grid, rasters.get("image"), aoi, ignore, tags), notes


def _grid_givers(described: Mapping[str, Described]) -> tuple[str, ...]:
    """Shapes are compared with fractions in the fractions' own pixels, whatever the image's are."""
    truth = described.get("truth")
    first = truth.files[0] if isinstance(truth, RasterFolder) else truth
    return ("prediction", "truth", "image") if is_fraction(first) else _GRID_GIVERS


def likenesses(drafts: Iterable[Draft], headers: Headers, pixel_view: bool) -> Iterator[Hashable]:
    """Equal for the images of a file of many that `place_scene` treats alike, and None for other scenes."""
    sizes: dict[int, dict[str | None, tuple[int, int]]] = {}
    for draft in drafts:
        key: list[Hashable] = []
        is_sized = False
        for role, paired in draft.files.items():
            source, scene = paired.source, paired.scene
            if scene is None or role not in ("prediction", "truth"):
                yield None
                break
            if (file := id(source)) not in sizes:
                sizes[file] = headers.of_vector(role, source).image_sizes
            key += file, (size := sizes[file].get(scene))
            is_sized = is_sized or size is not None
        else:
            if len(draft.values) > 1:
                key += (item for item in draft.values.items() if item[0] != "id")
            # Without a size, the pixel view lays a grid over each scene's shapes.
            yield tuple(key) if is_sized or not pixel_view else None


def _reading_notes(role: str, raster: Raster, classes: tuple[str, ...] | None) -> Iterable[str]:
    if len(raster.picked) < len(classes or ()) and not is_fraction(raster):
        class_labels(raster.source, classes)  # raises now what the first tile would
    if raster.alpha:
        yield f"band {raster.alpha} of the `{role}` is alpha, so pixels where it is 0 are ignored"


def _vector(
    draft: Draft, role: str, headers: dict[str, VectorHeader], classes: tuple[str, ...] | None
) -> Vector:
    header, file = headers[role], draft.files[role]
    class_ids = headers["truth"].class_ids if role == "prediction" and "truth" in headers else ()
    if header.numbered_classes:
        class_ids = _numbered(classes, class_ids)
    return Vector(file.source, file.scene or _scene_name(draft, file, header), None, class_ids)


@lru_cache(maxsize=8)
def _numbered(classes: tuple[str, ...] | None, truth_ids: ClassIds) -> ClassIds:
    """The names behind YOLO's numbers, which count from 0. A truth's ids are those only if they do too."""
    if classes and not all(name.isdecimal() for name in classes):
        return tuple((str(number), name) for number, name in enumerate(classes))
    return truth_ids if dict(truth_ids).keys() == set(map(str, range(len(truth_ids)))) else ()


def _scene_name(draft: Draft, file: PairedFile, header: VectorHeader) -> str | None:
    """For a file that names scenes and was paired by its path."""
    if not header.scene_names:
        return None
    if len(header.scene_names) == 1 and file.values:
        return header.scene_names[0]
    name = draft.values.get("id", draft.id)
    for role in ("truth", "prediction") if "id" not in file.values else ():
        if (partner := draft.files.get(role)) and partner.scene:
            return _same_image(partner, file, header)
    if "id" in file.values and name not in header.scene_names and name not in header.scene_aliases:
        cause = f"holds {len(header.scene_names):,} scenes, and none is {name!r}"
        raise InputError(file.source.path, cause, "call its placeholder something other than `{id}`")
    return header.scene_aliases.get(name, name)


def _same_image(partner: PairedFile, file: PairedFile, header: VectorHeader) -> str | None:
    """The name in this file of the image that is `partner` in another file of many scenes."""
    if header.scene_files and partner.image_file:
        if scene := header.scenes_by_file.get(partner.image_file):
            return scene
        if not partner.alias and paths_agree(partner.image_file, header.scene_files.get(partner.scene or "")):
            return partner.scene
        # An image that the file doesn't name must not be mistaken for one whose id equals its stem.
        return header.scene_aliases.get(partner.alias or "", f"{partner.image_file} (not listed)")
    if is_coco(file.source, header) and suffix(partner.source.path) == ".json":
        return partner.scene
    if partner.alias and partner.alias in (header.scene_names or ()):
        return partner.alias
    return header.scene_aliases.get(partner.scene or "", partner.scene)


def _georeference(rasters: dict[str, Raster]) -> list[str]:
    """Give each raster without georeferencing the grid of a partner of its shape."""
    lead = next((role for role in (*_GRID_GIVERS, "aoi", "ignore") if role in rasters), None)
    notes, placed = [], [role for role, raster in rasters.items() if raster.grid.georef.crs]
    for role, raster in rasters.items() if len(rasters) > 1 else ():
        if raster.grid.georeferenced:
            continue
        partners = [other for other in rasters if rasters[other].grid.georeferenced]
        partners.sort(key=lambda other: other != "image")  # what was drawn or predicted was made from it
        fitting = [other for other in partners if rasters[other].grid.window == raster.grid.window]
        if fitting:
            rasters[role] = replace(
                raster, grid=lent_grid(fitting[0], rasters[fitting[0]], fitting[0] in placed)
            )
            notes.append(f"the `{role}` has no georeferencing, and takes the grid of the `{fitting[0]}`")
        elif partners or rasters[lead or role].grid.window != raster.grid.window:
            other = partners[0] if partners else lead or role
            raise InputError(
                raster.source.path,
                f"has no georeferencing, and its {_size(raster.grid)} differ from the "
                f"{_size(rasters[other].grid)} of the `{other}`, {rasters[other].source.path}",
                "georeference both, or save them in the same size",
            )
    return notes


def _size(grid: Grid) -> str:
    return f"{grid.width} × {grid.height} pixels"


def _stated_grid(vectors: dict[str, Vector], headers: dict[str, VectorHeader]) -> Grid | None:
    for role in ("truth", "prediction"):
        header = headers.get(role)
        if header and header.in_pixels and (size := header.image_sizes.get(vectors[role].scene)):
            grid = Grid(*size, _PIXELS)
            check_size(vectors[role].source.path, grid, "correct the size that it states")
            if crs := next((header.crs for header in headers.values() if header.count and header.crs), None):
                check_georef(vectors[role], Georef(crs))  # its message asks for the `image` that is lacking
            return grid
    return None


def _drawn_on(picture: Grid, vector: Vector, header: VectorHeader) -> Vector:
    size = header.image_sizes.get(vector.scene)
    if size and size != (picture.height, picture.width):
        cause = f"was drawn on an image of {_size(Grid(*size, _PIXELS))}, and its scene has {_size(picture)}"
        if vector.scene in header.sized_by:
            raise wrong_mask_size(
                vector.source.path, header.sized_by[vector.scene], size, picture.window.shape
            )
        raise InputError(vector.source.path, cause, "give the scene the `image` that was annotated")
    if header.sub_pixel and not is_none(vector.source.crs):
        cause = "is read as pixels, but every shape in it is less than one pixel across"
        fix = (
            "multiply shares of the image by its width and height, set `crs` if a CSV holds degrees, "
            "or set `crs: none` if they really are pixels"
        )
        raise InputError(vector.source.path, cause, fix)
    return replace(vector, image=picture)


def _georef_errors(
    rasters: dict[str, Raster], vectors: dict[str, Vector], headers: dict[str, VectorHeader], georef: Georef
) -> Iterable[InputError]:
    for raster in rasters.values():
        if ((crs := raster.grid.georef.crs) is None) != (georef.crs is None):
            cause = f"it has {crs_name(crs)}, but the rest of its scene has {crs_name(georef.crs)}"
            yield InputError(raster.source.path, cause, "set `crs` on the input that has none")
    for role, vector in vectors.items():
        yield from georef_errors(vector, headers[role], georef)


def georef_errors(vector: Vector, header: VectorHeader, georef: Georef) -> Iterable[InputError]:
    crs = vector.image.georef.crs if vector.image else header.crs
    # Only a suspect goes to the reader's own check, which may open the file again.
    if header.count and ((crs is None) != (georef.crs is None) or (header.relative and not vector.image)):
        try:
            check_georef(vector, georef)
        except InputError as error:
            yield error
