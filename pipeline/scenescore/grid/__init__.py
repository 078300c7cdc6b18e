"""Geometry on arrays: frames, grids, tiles, shapes and burning. Opens no file."""
