"""The object view on arrays: overlaps, matching, curves, and objects from masks. Opens no file."""
