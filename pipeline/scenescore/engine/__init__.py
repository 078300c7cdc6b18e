"""Cuts a run into Dask tasks, schedules them and merges what they return."""
