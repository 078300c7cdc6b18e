"""A check that a band's number means the same in all the files of an input."""

from collections.abc import Iterable, Iterator, Sequence

from scenescore.errors import InputError
from scenescore.io.raster import Raster
from scenescore.scenes.headers import Headers, Use
from scenescore.scenes.raster_folders import RasterFolder


def bands_out_of_order(uses: Sequence[Use], headers: Headers) -> Iterator[InputError]:
    """Errors for the files of one entry whose named bands come in different orders."""
    for role in ("prediction", "truth", "aoi", "ignore"):
        sources = {source.path: source for its_role, source in uses if its_role == role}
        rasters: list[Raster] = []
        for source in sources.values():
            if source.band and all(isinstance(band, str) for band in source.band):
                break
            found = headers.get_or_error(role, source)
            if isinstance(found, RasterFolder):
                rasters += found.files
            elif isinstance(found, Raster):
                rasters.append(found)
        if error := _moved_band(raster for raster in rasters if raster.band_names):
            yield error


def _moved_band(rasters: Iterable[Raster]) -> InputError | None:
    """A name that one file has on a band that is read, and another file has elsewhere."""
    layouts = {(raster.band_names, raster.bands, raster.picked): raster for raster in rasters}.values()
    read: dict[tuple[int, str], tuple[Raster, int]] = {}  # by the place among the bands read, and by name
    for raster in layouts:
        for place, band in enumerate(_bands_read(raster)):
            read |= {(place, name): (raster, band) for name in _names(raster, band)}
    for raster in layouts:
        for place, used in enumerate(_bands_read(raster)):
            for band in range(1, len(raster.band_names) + 1):
                for name in sorted(_names(raster, band) - _names(raster, used)):
                    if (place, name) in read:
                        other, there = read[place, name]
                        cause = (
                            f"its band {band} is called {name!r}, as band {there} of {other.source.path} is"
                        )
                        fix = "give `band` by name, or write the bands in one order"
                        return InputError(raster.source.path, cause, fix)
    return None


def _bands_read(raster: Raster) -> list[int]:
    return [raster.bands[at] for at in raster.picked]


def _names(raster: Raster, band: int) -> set[str]:
    return {name.casefold() for names in raster.band_names[band - 1 : band] for name in names}
