"""Text as people save it: UTF-8, UTF-16 or UTF-32, with or without a BOM, and any line ending."""

from packline.text.decoding import open_text

__all__ = ["open_text"]
