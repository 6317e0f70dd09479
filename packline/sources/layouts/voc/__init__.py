"""Datasets in the layout of Pascal VOC."""
