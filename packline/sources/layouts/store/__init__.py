"""Stores as sources."""
