"""Convert a tool's export to YOLO with a peer: python convert_labels.py datumaro|supervision SOURCE OUT"""

import sys


def convert_with_datumaro(source: str, out: str) -> None:
    import datumaro

    datumaro.Dataset.import_from(source, "cvat").export(out, "yolo", save_media=True)


def convert_with_supervision(source: str, out: str) -> None:
    import supervision

    dataset = supervision.DetectionDataset.from_labelme(source, source)
    dataset.as_yolo(f"{out}/images", f"{out}/labels", f"{out}/data.yaml")


if __name__ == "__main__":
    {"datumaro": convert_with_datumaro, "supervision": convert_with_supervision}[sys.argv[1]](*sys.argv[2:])
