"""A config to its scenes: find, pair, align and check the files, and read their tiles."""
