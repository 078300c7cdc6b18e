"""The pixel view on arrays: a tile to a score histogram, and a histogram to curves and metrics."""
