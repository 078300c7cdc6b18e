"""The run folder, and what people look at."""
