"""Augmentation by albumentations, when packing and when reading."""
