"""Geometry on arrays: grids, CRSs, polygons, and the ways between polygons and pixels. It opens no file."""
