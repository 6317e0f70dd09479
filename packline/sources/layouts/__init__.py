"""The layouts that packline ships. Each is named in `pyproject.toml`, as an entry point."""
