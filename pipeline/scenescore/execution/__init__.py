"""Reductions on Dask, with checkpoints, on threads or a cluster. Nothing here knows what a scene is."""
