"""The names that a package needs to add a layout or a format. These stay where they are when others move."""

# ruff: noqa: F401
from packline.core.errors import Reason, Rejected
from packline.core.items import Item, Record
from packline.core.schema import CLASS_FIELDS, Frame
from packline.formats.base import Format, FormatCapabilities, FormatReader, FormatWriter
from packline.formats.containers.files import FileContainer, FileWriter
from packline.sources.base import Confidence, Layout, LayoutOptions, Match
from packline.sources.builder import DatasetBuilder, LabelledObject
from packline.sources.probe import SourceProbe
