"""Prove a store whole, or name what is not."""
