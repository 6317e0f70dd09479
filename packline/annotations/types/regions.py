"""Boxes that belong to no object, such as regions to ignore. A record may have any number of them."""

from packline.annotations.types.boxes import Boxes

TYPE = Boxes()
