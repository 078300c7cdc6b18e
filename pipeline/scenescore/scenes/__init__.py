"""A config to its scenes: find and pair the files, align them on one grid, check them and read their
tiles.
"""
