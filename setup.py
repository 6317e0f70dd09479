"""Puts back the links that a zip of the repository loses or turns into text files. pyproject.toml has the rest."""

from pathlib import Path

from setuptools import setup

for name in ("flows", "tasks", "configs", "deployments"):
    link = Path(__file__).parent / "packline" / name
    if not link.is_dir():
        link.unlink(missing_ok=True)
        link.symlink_to(Path("..", name))

setup()
