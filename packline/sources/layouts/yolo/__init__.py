"""Datasets in the layouts of Ultralytics and Darknet."""
