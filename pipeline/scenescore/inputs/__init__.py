"""Files to scenes, pixel windows and shapes."""
