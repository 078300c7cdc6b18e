"""A run's results: the summary's type, the run folder and its migrations, gates and comparisons."""
