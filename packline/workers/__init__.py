"""Worker processes, which do everything that could crash or hang."""
