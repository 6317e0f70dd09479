"""Print a folder's labels as Datumaro or supervision reads them: python peer_readers.py FORMAT FOLDER

Both need another Pillow than packline does, so they run in an environment of their own.
"""

import json
import sys
from pathlib import Path

import numpy as np


def read_with_supervision(folder):
    import supervision

    dataset = supervision.DetectionDataset.from_labelme(folder, folder)
    for path, found in dataset.annotations.items():
        boxes = zip(found.class_id, found.xyxy.tolist(), strict=True)
        yield (
            Path(path).stem,
            {"objects": [[dataset.classes[label], box] for label, box in boxes], "tags": []},
        )


def list_edges(one):
    if one.type.name == "rotated_bbox":
        corners = np.array(one.as_polygon())
        return [*corners.min(0).tolist(), *corners.max(0).tolist()]
    x, y, width, height = map(float, one.get_bbox())
    return [x, y, x + width, y + height]


def read_with_datumaro(folder, form):
    import datumaro

    dataset = datumaro.Dataset.import_from(folder, form)
    names = dataset.categories()[datumaro.AnnotationType.label]
    for item in dataset:
        labelled = [(names[one.label].name, one) for one in item.annotations]
        objects = [[name, list_edges(one)] for name, one in labelled if one.type.name != "label"]
        yield (
            Path(item.id).stem,
            {"objects": objects, "tags": [name for name, one in labelled if one.type.name == "label"]},
        )


if __name__ == "__main__":
    form, folder = sys.argv[1:]
    print(
        json.dumps(
            dict(read_with_supervision(folder) if form == "labelme" else read_with_datumaro(folder, form))
        )
    )
