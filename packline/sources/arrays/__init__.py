"""Folders of `.npz` files."""
