"""The object view on arrays: overlaps, matching, shapes from rasters and curves."""
