"""Adapters for the scripts and modules that packline replaces."""
