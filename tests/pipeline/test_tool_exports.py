"""Tags, conversations, colour-coded maps and tools' shapes, from the source to a trainer."""

import json
import random

import numpy as np
import pyarrow.parquet as pq
from PIL import Image

import packline
from tests.scenes.painting import encode
from tests.scenes.readers import read_yolo
from tests.scenes.tool_layouts import labelme
from tests.scenes.trials import NAMES, paint_scenes
from tests.support.commands import cli, succeeds
from tests.support.data import photo
from tests.support.sources import write


def test_tags_are_a_matrix_and_conversations_are_nested(server, hugging_face, tmp_path):
    from packline.torch import loader

    turns = [{"from": "human", "value": "<image>"}, {"from": "gpt", "value": "Ünïcode"}]
    rows = [{"image": "a.jpg", "tags": tags, "conversations": turns} for tags in (["b", "c"], ["a"], [])]
    source = write(tmp_path / "in", {"a.jpg": photo(0), "chat.json": json.dumps(rows)})
    succeeds(
        "pack", source, "-o", out := tmp_path / "out", "--format", "parquet", "--set", "output.shuffle=false"
    )
    (batch,) = loader(out, batch_size=3, shuffle=False, workers=0)
    assert batch["tag_labels"].tolist() == [[0, 1, 1], [1, 0, 0], [0, 0, 0]]
    assert pq.read_table(next((out / "data").iterdir()))["conversations"].to_pylist() == [turns] * 3
    loaded = hugging_face.load_dataset(str(out))["train"]
    assert loaded[1]["conversations"] == packline.open(out)[1]["conversations"] == turns
    assert loaded.features["tag_labels"].feature.names == ["a", "b", "c"]


def test_labelme_to_coco_to_yolo_keeps_every_vertex(server, tmp_path):
    dice = random.Random(5)
    scenes = paint_scenes(dice, 2)
    files = labelme(scenes, NAMES, dice, "boxes").files
    for scene in scenes:
        document = json.loads(
            files[name := next(one for one in files if one.endswith(f"/{scene.index}.json"))]
        )
        shapes = [{"label": "a", "points": one.outline.tolist()} for one in scene.figures]
        files[name] = json.dumps(document | {"shapes": shapes})
    succeeds("pack", write(tmp_path / "in", files), "-o", tmp_path / "coco", "--format", "coco")
    succeeds("pack", tmp_path / "coco", "-o", tmp_path / "yolo", "--format", "yolo")
    for scene, example in zip(scenes, read_yolo(tmp_path / "yolo", "train"), strict=True):
        assert np.allclose(
            [one.polygons[0] for one in example.objects], [one.outline for one in scene.figures], atol=0.01
        )


def write_maps(root, *colours):
    for number, colour in enumerate(colours):
        (pixels := np.zeros((8, 8, 3), np.uint8))[2:6, 2:6] = colour
        write(
            root,
            {
                f"images/{number}.jpg": photo(number, (8, 8)),
                f"masks/{number}.png": encode(Image.fromarray(pixels), "PNG"),
            },
        )
    return root


def test_colours_keep_their_labels_in_a_repack(server, tmp_path):
    source, out = write_maps(tmp_path / "in", (9, 0, 0), (0, 9, 0)), tmp_path / "out"
    succeeds("pack", source, "-o", out)
    assert [int(one["mask"].max()) for one in packline.open(out)] == [2, 1]
    (source / "images/1.jpg").unlink()
    assert succeeds("pack", source, "-o", out)["processed"] == 0
    assert [int(one["mask"].max()) for one in packline.open(out)] == [2]


def test_a_table_of_colours_names_the_classes_and_may_grow(server, tmp_path):
    table, out = "# label:color_rgb:parts:actions\nground:0,0,0::\nleaf:9,0,0::\n", tmp_path / "out"
    source = write(write_maps(tmp_path / "in", (9, 0, 0)), {"labelmap.txt": table})
    succeeds("pack", source, "-o", out)
    write(write_maps(source, (9, 0, 0), (0, 9, 0)), {"labelmap.txt": f"{table}stem:0,9,0::"})
    succeeds("pack", source, "-o", out)
    data = packline.open(out)
    assert [int(one["mask"].max()) for one in data] == [1, 2] and data.classes == ["ground", "leaf", "stem"]


def test_blended_colours_stop_the_pack(server, tmp_path):
    source = write_maps(tmp_path / "in", (200, 0, 0))
    Image.open(path := source / "masks/0.png").resize((9, 9), Image.Resampling.BILINEAR).save(path)
    outcome = cli("pack", source, "-o", tmp_path / "out")
    assert outcome.status == 2 and "source.colors=" in outcome.report["error"]
