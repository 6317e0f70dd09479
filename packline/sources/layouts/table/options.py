"""The options of the layouts that have rows and columns."""

from typing import Literal

from packline.sources.base import LayoutOptions
from packline.sources.parts.options import PartOptions


class TableOptions(LayoutOptions):
    column: str | None = None
    # The column of classes or of tags.
    label_column: str | None = None
    box_format: Literal["xywh", "xyxy", "xywh-normalized", "xyxy-normalized"] | None = None


class TextTableOptions(TableOptions, PartOptions):
    # The folder that the paths start from, if that is not the table's own.
    root: str | None = None
