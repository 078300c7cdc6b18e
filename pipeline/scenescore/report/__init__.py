"""What people look at: the terminal's tables, plots and HTML pages. Nothing here decides a number."""
