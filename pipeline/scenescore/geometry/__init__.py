"""Geometry on arrays: grids, CRSs, polygons, rasterizing and polygonizing. Nothing here opens a file."""
