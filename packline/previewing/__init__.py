"""`init` and `pack --dry-run`: look at a source and try a sample of it, without Prefect and without an output."""
