"""Cut a COCO dataset into tiles with SAHI: python sahi_slice.py JSON IMAGES OUT SIZE OVERLAP"""

import sys

from sahi.slicing import slice_coco

if __name__ == "__main__":
    annotations, images, out, size, overlap = sys.argv[1:]
    share = int(overlap) / int(size)
    slice_coco(
        annotations,
        images,
        "tiles",
        out,
        slice_height=int(size),
        slice_width=int(size),
        overlap_height_ratio=share,
        overlap_width_ratio=share,
        min_area_ratio=0.1,
        out_ext=".jpg",
    )
