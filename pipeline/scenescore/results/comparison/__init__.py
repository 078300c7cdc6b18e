"""Comparing runs on the same truth. Start with `runs`."""
