"""Recipes: what to pack, how, and where to."""
