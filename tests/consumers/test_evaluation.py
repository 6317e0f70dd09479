"""pycocotools scores the same predictions the same, and `datasets` reads a folder as we do."""

import json
import random

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import packline
from tests.scenes.checks import Expected, check_example
from tests.scenes.layouts import class_table, coco
from tests.scenes.readers import as_example
from tests.scenes.trials import NAMES, as_options, paint_scenes
from tests.support.commands import succeeds
from tests.support.sources import write


def score(path, predictions, kind):
    truth = COCO(path)
    evaluation = COCOeval(truth, truth.loadRes(json.loads(json.dumps(predictions))), kind)
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return evaluation.stats


@pytest.mark.parametrize("kind", ["bbox", "segm"])
def test_average_precision_is_the_same_on_our_copy(server, tmp_path, kind):
    dice = random.Random(1)
    dataset = coco(paint_scenes(dice, 24, orientations=[1]), list(NAMES[:5]), dice)
    name = next(name for name in dataset.files if name.endswith(".json") and "train" in name)
    document, predictions = json.loads(dataset.files[name]), []
    for number, one in enumerate(document["annotations"], 1):
        one["id"] = number
    (path := tmp_path / "truth.json").write_text(json.dumps(document))
    truth = COCO(path)
    for one in document["annotations"]:
        one["area"] = int(truth.annToMask(truth.anns[one["id"]]).sum())
        runs = truth.annToRLE(truth.anns[one["id"]])
        found = {"bbox": [value + dice.uniform(-4, 4) for value in one["bbox"]]}
        found = found if kind == "bbox" else {"segmentation": runs | {"counts": runs["counts"].decode()}}
        if dice.random() < 0.8:
            predictions.append(
                {key: one[key] for key in ("image_id", "category_id")} | found | {"score": dice.random()}
            )
    source = write(tmp_path / "in", dataset.files | {name: json.dumps(document)})
    succeeds("pack", source, "-o", tmp_path / "out", "--format", "coco")
    theirs = score(source / name, predictions, kind)
    assert 0.2 < theirs[0] < 1
    assert np.allclose(score(tmp_path / "out/annotations/instances_train.json", predictions, kind), theirs)


@pytest.mark.parametrize("form", ["parquet", "imagefolder"])
def test_datasets_gives_objects_that_fit_their_pixels(server, hugging_face, tmp_path, form):
    dice = random.Random(2)
    dataset = coco(paint_scenes(dice, 6), list(NAMES[:5]), dice)
    options = ("--format", form, "--size", 224, *as_options(dataset.settings))
    succeeds("pack", write(tmp_path / "in", dataset.files), "-o", tmp_path / "out", *options)
    loaded, expected = hugging_face.load_dataset(str(tmp_path / "out")), Expected(NAMES, frozenset({"boxes"}))
    for split, name, count in (("train", "train", 4), ("valid", "validation", 2)):
        records = (row | {"image": np.asarray(row["image"]), "masks": [None] * 4} for row in loaded[name])
        assert [check_example(as_example(one), expected).split for one in records] == [split] * count


def test_we_split_a_folder_with_one_table_as_datasets_does(server, hugging_face, tmp_path):
    dice = random.Random(3)
    source = write(tmp_path / "in", class_table(paint_scenes(dice, 9, one_figure=True), NAMES, dice).files)
    succeeds("pack", source, "-o", tmp_path / "out")
    loaded = hugging_face.load_dataset("imagefolder", data_dir=str(source))
    for split, name in (("train", "train"), ("valid", "validation")):
        ours = [str(source / record["id"]) for record in packline.open(tmp_path / "out", split)]
        files = loaded[name].cast_column("image", hugging_face.Image(decode=False))["image"]
        assert ours == [one["path"] for one in files]
