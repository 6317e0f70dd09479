"""Folders of images, whose names may give splits, classes and parts."""
