"""The output folder: its manifest, its indexes, and how stores get their final names."""
