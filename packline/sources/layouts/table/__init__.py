"""CSV, TSV and JSON Lines files with a column of paths."""
