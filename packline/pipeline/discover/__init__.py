"""The discover stage: list the source."""
