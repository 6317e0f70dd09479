"""What the workers of many tests load. A shared fork server does it once for all of them."""

import pyarrow.parquet  # noqa: F401

import packline.imaging.augment.copies  # noqa: F401
from packline.core.plugins import FORMATS, SOURCES, list_plugins, load_plugin
from packline.imaging.augment.transforms import library
from packline.pipeline.resize.early_start import _index_results

# As if resizing had begun, so that no test finds the early results of another.
_index_results()
library()
for group in (SOURCES, FORMATS):
    for name in list_plugins(group):
        load_plugin(group, name)
