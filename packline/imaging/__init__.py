"""Decode, resize and encode: pure functions of bytes and settings."""
