"""Our readers of small PNG and TIFF files must give what GDAL gives, or leave the file to it."""

import struct
import zlib
from itertools import product

import numpy as np
import pytest
import rasterio
from PIL import Image
from rasterio import Affine

from scenescore.config.schema import Source
from scenescore.errors import InputError
from scenescore.io import companions
from scenescore.io.raster import describe_raster, files, read_window, small_files
from scenescore.io.raster.gdal import GdalReader
from scenescore.io.raster.plain import NeedsGdal
from scenescore.io.raster.small_files import SmallFile
from scenescore.io.session import open_session

RANDOM = np.random.default_rng(0)
PLACE = {"crs": "EPSG:32633", "transform": Affine(0.3, 0, 5e5 + 0.1, 0, -0.7, 4e6)}


@pytest.fixture(autouse=True)
def as_among_many(monkeypatch):
    monkeypatch.setattr(companions, "LOOKS_BEFORE_LISTING", 0)
    with rasterio.Env():
        yield


def save(path, values, **options):
    count, height, width = values.shape
    with rasterio.open(path, "w", None, width, height, count, dtype=values.dtype, **options) as file:
        file.write(values)
    return str(path)


def chunk(kind, content):
    return struct.pack(">I", len(content)) + kind + content + zlib.crc32(kind + content).to_bytes(4)


def noise_png(path, bits, colour_type, bands, filters=(0, 1, 2, 3, 4)):
    """Any bytes are valid behind any filter."""
    lines = RANDOM.choice(np.uint8([0, 0, 0, 1, 127, 200, 255]), (20, 1 + (13 * bands * bits + 7) // 8))
    lines[:, 0] = RANDOM.permutation(np.resize(filters, 20))
    packed = zlib.compress(lines.tobytes())
    chunks = [chunk(b"IHDR", struct.pack(">IIBB3x", 13, 20, bits, colour_type))]
    chunks += [chunk(b"PLTE", RANDOM.bytes(3 * 2**bits))] if colour_type == 3 else []
    chunks += [chunk(b"IDAT", packed[:9]), chunk(b"IDAT", packed[9:]), chunk(b"IEND", b"")]
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(chunks))
    return str(path)


def assert_decodes_as_gdal(path):
    header = GdalReader(path).header()
    bands = tuple(range(1, len(header.dtypes) + 1))
    ours, gdals = (
        reader(path).read(bands, header.grid.window, False).values for reader in (SmallFile, GdalReader)
    )
    assert (ours.dtype, ours.shape, ours.tobytes()) == (gdals.dtype, gdals.shape, gdals.tobytes())
    assert ours.flags.writeable and ours.flags.c_contiguous


def test_every_kind_of_png_decodes_as_in_gdal(tmp_path):
    depths = {
        (0, 1): (1, 2, 4, 8, 16),
        (3, 1): (1, 2, 4, 8),
        (2, 3): (8, 16),
        (4, 2): (8, 16),
        (6, 4): (8, 16),
    }
    for (colour_type, bands), all_bits in depths.items():
        for bits in all_bits:
            assert_decodes_as_gdal(noise_png(tmp_path / "a.png", bits, colour_type, bands))


def test_tiff_layouts_decode_as_in_gdal(tmp_path):
    layouts = [{}, {"blockysize": 7}, {"tiled": True, "blockxsize": 16, "blockysize": 32}]
    packings = [{}, {"compress": "deflate"}, {"compress": "deflate", "predictor": 2}]
    kinds = product(("uint8", "int16", "float32", "float64"), layouts, packings)
    for dtype, layout, packing in kinds:
        values = RANDOM.uniform(0, 255, (RANDOM.choice([1, 3]), 37, 21)).astype(dtype)
        order = {
            "interleave": RANDOM.choice(["band", "pixel"]),
            "endianness": RANDOM.choice(["little", "big"]),
        }
        assert_decodes_as_gdal(save(tmp_path / "a.tif", values, **layout, **packing, **order))


def outcomes(paths):
    """All that a run learns of each file."""
    found = []
    with open_session():
        for path in paths:
            try:
                raster = describe_raster(Source(path=str(path), band=(1,)))
                pixels = read_window(raster, raster.grid.window)
                found.append((repr(raster), [part is None or part.tolist() for part in pixels]))
            except InputError as error:
                found.append(str(error))
    return found


def assert_read_as_by_gdal(paths, monkeypatch):
    ours = outcomes(paths)
    monkeypatch.setattr(files, "SMALL_SUFFIXES", ())
    assert ours == outcomes(paths)
    return ours


def test_files_of_one_kind_keep_their_own_places_markers_and_sidecars(tmp_path, monkeypatch):
    values = RANDOM.integers(0, 4, (1, 8, 8), np.uint8)
    moved = PLACE | {"transform": Affine(2, 0, -0.0, 0, -1e-5, -0.0)}
    turned = PLACE | {"transform": Affine(1, 0.1, 5, 0.1, -1, 5)}
    kinds = [PLACE, moved, turned, {}, PLACE | {"crs": "EPSG:32634"}, PLACE | {"nodata": 3}]
    kinds += [PLACE | {"transform": Affine(1, 0, 5, 0, 1, 5)}, PLACE | {"compress": "lzw"}, {"nbits": 2}]
    paths = [save(tmp_path / f"{number}.tif", values, **kind) for number, kind in enumerate(kinds * 2)]
    for name, place in (("point", PLACE), ("moved-point", moved)):
        paths.append(save(tmp_path / f"{name}.tif", values, **place))
        with rasterio.open(paths[-1], "r+") as file:
            file.update_tags(AREA_OR_POINT="Point")
    paths.append(save(tmp_path / "masked.tif", values, **PLACE))
    with rasterio.open(paths[-1], "r+") as file:
        file.write_mask(values[0] > 0)

    grey = Image.fromarray(values[0])
    coloured = grey.convert("P")
    coloured.putpalette([0, 0, 0, 255, 0, 0, 0, 255, 0, 0, 0, 255])
    pictures = [(grey, {}), (grey, {"transparency": 2}), (coloured, {}), (coloured, {"transparency": 1})]
    pictures += [(grey.convert("RGB"), {"transparency": (1, 1, 1)}), (grey.convert("RGBA"), {})]
    for number, (picture, options) in enumerate(pictures * 2):
        paths.append(tmp_path / f"picture-{number}.png")
        picture.save(paths[-1], **options)
    grey.save(tmp_path / "World.png")
    (tmp_path / "World.pgw").write_text("2\n0\n0\n-2\n101\n99\n")
    paths += [tmp_path / "World.png", save(tmp_path / "pam.png", values, **PLACE)]
    assert "100.0" in assert_read_as_by_gdal(paths, monkeypatch)[-2][0]


def test_damaged_files_get_gdals_answer(tmp_path, monkeypatch):
    values = RANDOM.integers(0, 4, (1, 16, 16), np.uint8)
    paths = [noise_png(tmp_path / "unknown-filter.png", 8, 0, 1, (0, 5))]
    noise_png(tmp_path / "whole.png", 8, 0, 1)
    save(tmp_path / "whole.tif", values, compress="deflate", **PLACE)
    for ending in ("png", "tif"):
        whole = (tmp_path / f"whole.{ending}").read_bytes()
        paths.append(tmp_path / f"whole.{ending}")
        damaged = [whole[:length] for length in (0, 6, 30, len(whole) - 40, len(whole) - 13, len(whole) - 1)]
        damaged += [whole[:-at] + bytes([whole[-at] ^ 4]) + whole[-at + 1 :] for at in (2, 14, 18, 30, 60)]
        for number, content in enumerate(damaged):
            paths.append(tmp_path / f"{number}.{ending}")
            paths[-1].write_bytes(content)
    assert sum(isinstance(found, str) for found in assert_read_as_by_gdal(paths, monkeypatch)) > 12


def test_gdal_opens_one_of_many_like_files(tmp_path, monkeypatch):
    places = (PLACE | {"transform": Affine(1, 0, x, 0, -1, 9)} for x in range(5))
    values = np.ones((1, 4, 4), np.uint8)
    paths = [
        save(tmp_path / f"{x}.tif", values, compress="deflate", **place) for x, place in enumerate(places)
    ]
    opened = []
    monkeypatch.setattr(small_files, "GdalReader", lambda path: opened.append(path) or GdalReader(path))
    monkeypatch.delattr(files, "open_raster")
    assert len({header for header, _ in outcomes(paths)}) == 5
    assert opened == paths[:1]


def test_like_files_whose_pixels_decide_their_reading_are_each_sampled(tmp_path):
    grey = np.repeat(RANDOM.integers(0, 9, (1, 4, 4), np.uint8), 3, axis=0)
    alike, different = save(tmp_path / "a.tif", grey), save(tmp_path / "b.tif", grey.cumsum(0, np.uint8))
    with open_session():
        assert describe_raster(Source(path=alike)).twins == (2, 3)
        with pytest.raises(InputError, match="3 bands that differ"):
            describe_raster(Source(path=different))


def test_no_header_is_shared_where_gdal_keeps_sidecars_in_another_folder(tmp_path):
    path = noise_png(tmp_path / "chip.png", 8, 0, 1)
    assert SmallFile(path).header().dtypes == ("uint8",)
    with rasterio.Env(GDAL_PAM_PROXY_DIR=str(tmp_path)), pytest.raises(NeedsGdal):
        SmallFile(path).header()
