"""A small town for the tests of regions."""

from support.factories import pixel_box, write_vector


def four_districts(folder, **columns):
    """A scene and its regions: four of 10 m from west to east, with recalls of 1, 0.5, 0 and none."""
    houses = [pixel_box(x, 1, x + 3, 4) for x in range(1, 30, 5)]
    districts = [pixel_box(x, 0, x + 10, 20) for x in range(0, 40, 10)]
    scene = {
        "prediction": write_vector(folder / "found.gpkg", houses[:3]),
        "truth": write_vector(folder / "truth.gpkg", houses),
        "aoi": write_vector(folder / "aoi.gpkg", [pixel_box(0, 0, 40, 20)]),
    }
    return scene, {
        "path": write_vector(folder / "d.gpkg", districts, to_crs=4326, **columns),
        "by": list(columns),
    }
