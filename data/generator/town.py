"""The layout of an invented town, in metres east and north of each scene's lower left corner."""

from dataclasses import dataclass, field

import numpy as np
import shapely
from numpy.random import Generator
from shapely import LineString, Point, Polygon, affinity

SIDE = 448.0
SCENE = shapely.box(0, 0, SIDE, SIDE)

Colour = tuple[int, int, int]
TILES = [(176, 96, 70), (160, 84, 62), (188, 116, 84), (140, 86, 68), (104, 104, 110), (76, 78, 84)]
SHEETS = [(196, 200, 204), (168, 176, 182), (122, 142, 160), (214, 212, 204), (128, 130, 128)]
PAINTS = [(222, 222, 220), (48, 50, 56), (160, 54, 46), (52, 88, 140), (150, 154, 160), (196, 128, 56)]
CROPS = [(172, 160, 108), (104, 128, 70), (136, 112, 84), (126, 140, 80), (188, 172, 124), (88, 114, 66)]
PAVING, TARMAC, WATER = (150, 146, 138), (92, 94, 96), (46, 78, 88)


@dataclass(frozen=True)
class Thing:
    """Something that stands on the ground. A pitched roof has a ridge along each of its wings."""

    kind: str
    shape: Polygon
    colour: Colour
    height: float
    wings: tuple[Polygon, ...] = ()


@dataclass
class Town:
    rng: Generator
    fields: list[tuple[Polygon, Colour]] = field(default_factory=list)
    surfaces: list[tuple[Polygon, Colour]] = field(default_factory=list)
    streets: list[LineString] = field(default_factory=list)
    buildings: list[Thing] = field(default_factory=list)
    clutter: list[Thing] = field(default_factory=list)
    trees: list[Thing] = field(default_factory=list)
    lures: list[Polygon] = field(default_factory=list)
    """Places without a building where a model is likely to see one."""
    taken: list[Polygon] = field(default_factory=list)

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def is_free(self, shape: Polygon) -> bool:
        return not shapely.intersects(self.taken, shape).any()


def rectangle(x: float, y: float, length: float, width: float, angle: float = 0) -> Polygon:
    return place(shapely.box(-length / 2, -width / 2, length / 2, width / 2), x, y, angle)


def place(shape: Polygon, x: float, y: float, angle: float) -> Polygon:
    return affinity.translate(affinity.rotate(shape, angle, origin=(0, 0)), x, y)


def blob(rng: Generator, x: float, y: float, radius: float, corners: int = 11) -> Polygon:
    angles = np.linspace(0, 2 * np.pi, corners, endpoint=False) + rng.uniform(0, 1)
    radii = radius * rng.uniform(0.72, 1.15, corners)
    return Polygon(np.column_stack([x + radii * np.cos(angles), y + radii * np.sin(angles)]))


def beside(street: LineString, along: float, offset: float) -> tuple[float, float, float]:
    """The point `offset` to the left of a street, and the street's heading there."""
    here, ahead = street.interpolate(along), street.interpolate(along + 1)
    heading = np.arctan2(ahead.y - here.y, ahead.x - here.x)
    return here.x - offset * np.sin(heading), here.y + offset * np.cos(heading), np.degrees(heading)


def add_street(town: Town, *points: tuple[float, float]) -> LineString:
    line = np.array(points, float)
    for _ in range(4):  # cutting corners rounds the bends
        cuts = np.stack([0.75 * line[:-1] + 0.25 * line[1:], 0.25 * line[:-1] + 0.75 * line[1:]], 1)
        line = np.vstack([line[:1], cuts.reshape(-1, 2), line[-1:]])
    street = LineString(line)
    town.streets.append(street)
    town.taken.append(street.buffer(5))
    for along in town.rng.uniform(0, street.length - 2, int(street.length / 40)):
        x, y, angle = beside(street, along, town.pick([-1.9, 1.9]))
        town.clutter.append(Thing("car", rectangle(x, y, 4.3, 1.8, angle), town.pick(PAINTS), 1.2))
    return street


def add_building(town: Town, kind: str, wings: list[Polygon], height: float, gap: float = 1.5) -> bool:
    shape = shapely.union_all(wings, grid_size=0.001).simplify(0.01)
    if not SCENE.contains(shape) or not town.is_free(shape.buffer(gap)):
        return False
    flat = kind in ("shed", "hall")
    colour = town.pick(SHEETS if flat else TILES)
    town.buildings.append(Thing(kind, shape, colour, height, () if kind == "shed" else tuple(wings)))
    town.taken.append(shape)
    return True


def add_houses(town: Town, street: LineString, share: float = 0.9) -> None:
    rng = town.rng
    for side in (1, -1):
        for along in np.arange(8, street.length - 8, 21.0):
            if rng.random() > share:
                continue
            length, width = rng.uniform(10, 16), rng.uniform(7.5, 10)
            wings = [rectangle(0, 0, length, width)]
            if rng.random() < 0.4:
                wings.append(rectangle(length / 2 - 3, side * (width / 2 + 1), 6, width, 0))
            x, y, angle = beside(street, along, side * rng.uniform(13, 17))
            angle += rng.normal(0, 4)
            if not add_building(town, "house", [place(wing, x, y, angle) for wing in wings], 5.5):
                continue
            drive = LineString([beside(street, along - 4, side * far)[:2] for far in (3, 13)])
            town.surfaces.append((drive.buffer(1.5, cap_style="flat"), PAVING))
            x, y, _ = beside(street, along + rng.uniform(-6, 6), side * rng.uniform(27, 33))
            if rng.random() < 0.3:
                add_building(town, "shed", [rectangle(x, y, rng.uniform(3.5, 7), 3.5, angle)], 2.4)
            elif rng.random() < 0.1 and town.is_free(pool := rectangle(x, y, 8, 4, angle)):
                town.surfaces += [(pool.buffer(1.2), (200, 196, 184)), (pool, (84, 170, 196))]
                town.lures.append(pool)
                town.taken.append(pool)


def add_terraces(town: Town, street: LineString) -> None:
    """Rows of houses that share their side walls."""
    rng = town.rng
    for side in (1, -1):
        along = 4.0
        while along < street.length - 30:
            fronts = rng.uniform(7, 12, rng.integers(1, 4))
            x, y, angle = beside(street, along + fronts.sum() / 2, side * 6.5)
            for right, front in zip(fronts.cumsum() - fronts.sum() / 2, fronts, strict=True):
                house = shapely.box(right - front, 0, right, side * rng.uniform(10, 14))
                add_building(town, "terrace", [place(house, x, y, angle)], 8, gap=-0.01)
            along += fronts.sum() + rng.uniform(3.5, 7)


def add_courtyard(town: Town, x: float, y: float, length: float, width: float, angle: float) -> None:
    wings = [rectangle(0, side * (width / 2 - 5), length, 10) for side in (1, -1)]
    wings += [rectangle(side * (length / 2 - 5), 0, 10, width - 10) for side in (1, -1)]
    town.surfaces.append((rectangle(x, y, length + 8, width + 8, angle), PAVING))
    # Joined before turning, so that the walls stay straight.
    shape = place(shapely.union_all(wings).simplify(0.01), x, y, angle)
    turned = tuple(place(wing, x, y, angle) for wing in wings)
    town.buildings.append(Thing("block", shape, town.pick(TILES), 11, turned))
    town.taken.append(rectangle(x, y, length + 4, width + 4, angle))


def add_yard(town: Town, kind: str, x: float, y: float, columns: int, rows: int, angle: float) -> None:
    """A car park, or stacks of containers."""
    length, width, pitch, height = (1.8, 4.4, (2.7, 8.5), 1.2) if kind == "car" else (2.4, 12, (2.7, 18), 4)
    ground = rectangle(x, y, columns * pitch[0] + 5, rows * pitch[1] + 3, angle)
    town.surfaces.append((ground, TARMAC))
    town.taken.append(ground)
    for row in range(rows):
        north = (row - (rows - 1) / 2) * pitch[1]
        for first in range(0, columns - 3, 4):
            if town.rng.random() < 0.25:
                continue
            easts = (first + np.arange(4) - (columns - 1) / 2) * pitch[0]
            for east in easts[town.rng.random(4) < 0.88]:
                shape = place(rectangle(east, north, length, width), x, y, angle)
                town.clutter.append(Thing(kind, shape, town.pick(PAINTS), height))
            if town.rng.random() < (0.25 if kind == "car" else 0.7):
                stack = rectangle(easts.mean(), north, 4 * pitch[0], width + 1)
                town.lures.append(place(stack, x, y, angle))


def add_fields(town: Town, land: Polygon) -> None:
    seeds = shapely.multipoints(town.rng.uniform(0, SIDE, (16, 2)))
    for cell in shapely.voronoi_polygons(seeds, extend_to=SCENE).geoms:
        for plot in shapely.get_parts(cell.intersection(land).buffer(-2)):
            if plot.area > 400:
                town.fields.append((plot, town.pick(CROPS)))
                hedge = np.arange(0, plot.exterior.length * town.rng.uniform(0, 0.5), 6)
                for point in shapely.line_interpolate_point(plot.exterior, hedge):
                    add_tree(town, point.x, point.y)


def add_tree(town: Town, x: float, y: float) -> None:
    """Only the trunk needs free ground, so crowns may hide roofs."""
    if town.is_free(Point(x, y).buffer(0.8)):
        radius = town.rng.uniform(2.2, 5.5)
        green = tuple(int(value * town.rng.uniform(0.85, 1.2)) for value in (54, 82, 46))
        town.trees.append(Thing("tree", blob(town.rng, x, y, radius), green, 1.8 * radius))


def add_trees(town: Town, land: Polygon, count: int) -> None:
    for x, y in town.rng.uniform(land.bounds[:2], land.bounds[2:], (count, 2)):
        if land.contains(Point(x, y)):
            add_tree(town, x, y)


def old_town(rng: Generator) -> Town:
    town = Town(rng)
    town.surfaces.append((blob(rng, 215, 225, 215, 17).intersection(SCENE), (132, 130, 116)))
    streets = [
        add_street(town, (0, 205), (150, 225), (300, 262), (448, 270)),
        add_street(town, (235, 0), (222, 150), (192, 300), (196, 448)),
        add_street(town, (0, 96), (160, 112), (330, 160), (448, 152)),
        add_street(town, (0, 330), (150, 335), (300, 372), (448, 392)),
        add_street(town, (112, 0), (104, 160), (70, 300), (84, 448)),
        add_street(town, (372, 0), (352, 170), (322, 310), (330, 448)),
    ]
    add_courtyard(town, 264, 306, 62, 46, 13)
    add_courtyard(town, 158, 168, 48, 42, 9)
    add_yard(town, "car", 280, 198, 20, 4, 13)
    for street in streets[:3]:
        add_terraces(town, street)
    for street in streets[3:]:
        add_houses(town, street)
    add_trees(town, SCENE, 700)
    return town


def suburb(rng: Generator) -> Town:
    town = Town(rng)
    streets = [
        add_street(town, (0, 270), (140, 275), (280, 200), (448, 215)),
        add_street(town, (95, 272), (70, 150), (150, 70), (260, 95), (290, 213)),
        add_street(town, (175, 252), (215, 350), (160, 448)),
        add_street(town, (198, 345), (110, 372), (25, 355)),
        add_street(town, (150, 82), (120, 0)),
        add_street(town, (205, 236), (170, 160)),
    ]
    for street in streets:
        add_houses(town, street)
    gardens = shapely.union_all(streets).buffer(42)
    add_fields(town, SCENE.difference(gardens))
    add_trees(town, gardens, 1300)
    add_trees(town, blob(rng, 400, 400, 70), 500)
    return town


def harbour(rng: Generator) -> Town:
    town = Town(rng)
    sea = Polygon(
        [(448, 0), (448, 400), (375, 380), (350, 235), (408, 225), (403, 190), (344, 200), (310, 0)]
    )
    town.surfaces += [(Polygon([(135, 0), (448, 0), (448, 448), (212, 448)]), PAVING), (sea, WATER)]
    town.taken.append(sea)
    quay = add_street(town, (140, 0), (180, 230), (216, 448))
    lanes = [
        add_street(town, (0, 270), (90, 262), (182, 244)),
        add_street(town, (40, 0), (62, 150), (80, 262), (70, 448)),
    ]
    add_yard(town, "container", 284, 100, 20, 7, -10)
    add_yard(town, "container", 332, 312, 12, 5, -10)
    add_yard(town, "car", 290, 405, 24, 4, -10)
    for along in range(30, 430, 44):
        for offset in (-36, 28, -92):
            x, y, angle = beside(quay, along, offset)
            hall = rectangle(x, y, rng.uniform(20, 34), rng.uniform(26, 46 if offset < 0 else 32), angle)
            add_building(town, "hall", [hall], 8)
    for x, y, length in [(372, 120, 46), (388, 290, 30), (384, 181, 16)]:
        hull = Polygon([(-0.5, -0.11), (0.3, -0.11), (0.5, 0), (0.3, 0.11), (-0.5, 0.11)])
        boat = place(affinity.scale(hull, length, length), x, y, 80 if length > 20 else -10)
        town.clutter.append(Thing("boat", boat, SHEETS[3], 2))
        town.lures.append(boat)
    for lane in lanes:
        add_houses(town, lane, 0.75)
    add_trees(town, Polygon([(0, 0), (130, 0), (205, 448), (0, 448)]), 520)
    return town


def farmland(rng: Generator) -> Town:
    """No buildings at all."""
    town = Town(rng)
    add_street(town, (0, 215), (160, 190), (300, 110), (448, 120))
    heath = blob(rng, 320, 330, 135, 15)
    town.surfaces.append((heath, (138, 130, 98)))
    for x, y in rng.normal((320, 330), 42, (90, 2)):
        rock = blob(rng, x, y, rng.lognormal(1, 0.5), 6)
        town.clutter.append(Thing("rock", rock, (170, 166, 156), 1.8))
        if rock.area > 55:
            town.lures.append(rock)
    add_fields(town, SCENE.difference(heath))
    add_trees(town, blob(rng, 70, 70, 80), 520)
    return town
