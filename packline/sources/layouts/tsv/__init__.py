"""Chinese-CLIP's raw data."""
