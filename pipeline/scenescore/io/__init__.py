"""Reading files, on disk or by URL."""
