"""COCO downloads, and datasets in its format."""
