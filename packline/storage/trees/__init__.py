"""Named files under one root: on disk, at a URL or in a zip."""
