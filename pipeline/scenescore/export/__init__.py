"""One writer for each kind of file that other programs open."""
