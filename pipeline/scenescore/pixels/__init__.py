"""The pixel view on arrays: a tile to a tally, a tally to curves and metrics."""
