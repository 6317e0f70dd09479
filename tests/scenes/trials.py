"""One seeded trial: paint scenes, save them in a layout, pack, repack and convert them, and check every label.

python -m tests.scenes.trials --scenes 2000 [--seed 0]
"""

import argparse
import json
import random
import sys
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

from tests.scenes import layouts, public_layouts, tool_layouts
from tests.scenes.checks import Expected, check_example, require
from tests.scenes.layouts import KEYPOINTS, WORDS
from tests.scenes.painting import CLASSES, draw_scene
from tests.scenes.readers import OWN_READERS, read_with_packline
from tests.support.commands import succeeds
from tests.support.sources import write, write_zip

LAYOUTS = (*layouts.LAYOUTS, *tool_layouts.LAYOUTS, *public_layouts.LAYOUTS)
ONE_FIGURE = (*layouts.ONE_FIGURE, *public_layouts.ONE_FIGURE)
NOT_IN_A_ZIP = (layouts.parquet, layouts.tf_detection)
NAMES = ("kite", "Stop sign", "zebra", "äes", "car", "boat", "7up")
_RESIZES = (
    [],
    ["--size", 256],
    ["--size", "256x192", "--resize", "pad"],
    ["--size", 176, "--resize", "cover"],
    ["--size", 150, "--resize", "crop"],
    ["--size", 160, "--resize", "short_edge"],
    ["--size", 240, "--resize", "long_edge"],
)
_TRANSFORMS = (
    [{"HorizontalFlip": {"p": 0.5}}, {"VerticalFlip": {"p": 0.5}}],
    [{"RandomRotate90": {"p": 1}}, {"HorizontalFlip": {"p": 0.5}}],
    [{"RandomCrop": {"height": 130, "width": 130}}, {"HorizontalFlip": {"p": 0.5}}],
    [{"Transpose": {"p": 1}}],
    [{"Affine": {"rotate": [-25, 25], "p": 1}}],
)


def paint_scenes(dice, count, *, one_figure=False, orientations=range(1, 9)):
    scenes, indexes, suffix = [], Counter(), dice.choice([".png", ".jpg"])
    for number in range(count):
        split = "valid" if number % 3 == 2 else "train"
        categories = dice.sample([*range(CLASSES)] * 2, 1 if one_figure else dice.randint(1, 4))
        scene = draw_scene(dice.getrandbits(32), categories, number=number, index=indexes[split], split=split)
        scenes.append(replace(scene, suffix=suffix, orientation=dice.choice([1, dice.choice(orientations)])))
        indexes[split] += 1
    return scenes


def as_options(settings):
    return [word for key, value in settings.items() for word in ("--set", f"{key}={json.dumps(value)}")]


def check_output(output, form, counts, expected, *, augmented=False, transform=None):
    numbers = {}
    for split, count in counts.items():
        has_moved = transform or (augmented and split == "train")
        own = replace(expected, upright=False, tight=False, slack=1) if has_moved else expected
        readings = [(read_with_packline(output, split, transform), own)]
        if form in OWN_READERS and not transform:
            lost = {"outlines"} if form == "yolo" and "keypoints" in own.labels else set()
            readings.append((OWN_READERS[form](output, split), replace(own, labels=own.labels - lost)))
        for examples, wanted in readings:
            examples = list(examples)
            require(len(examples) == count, f"{split} has {len(examples)} records, and should have {count}")
            for example in examples:
                require(check_example(example, wanted).split == split, f"{example.id} is not of {split}")
                for one in (example, *example.objects):
                    require(
                        numbers.setdefault(one.name, one.number) == one.number, f"{one.name} has two labels"
                    )


def run_trial(seed, folder, count):
    """Raises WrongLabel. Returns how many labels of each kind were checked."""
    dice, layout = random.Random(seed), LAYOUTS[seed % len(LAYOUTS)]
    names, scenes = dice.sample(NAMES, CLASSES), paint_scenes(dice, count, one_figure=layout in ONE_FIGURE)
    dataset = layout(scenes, names, dice)
    expected = Expected(dataset.names or names, frozenset(dataset.labels), KEYPOINTS, dataset.map_values)
    is_zip = sum(divmod(seed, len(LAYOUTS))) % 2 and layout not in NOT_IN_A_ZIP
    source = (
        write_zip(folder / "in.zip", dataset.files)
        if is_zip
        else write(folder / dice.choice(WORDS), dataset.files)
    )
    forms = ["lmdb", "tfrecord", "webdataset", "parquet", "imagefolder"]
    forms += [*OWN_READERS] * 2 if "boxes" in dataset.labels else []
    form, transforms = dice.choice(forms), dice.choice(_TRANSFORMS)
    augment = {"augment": transforms} if dice.random() < 0.3 else {}
    # The last tiles are flush with the edge, so each of these pictures has four.
    tiles = {"tile": {"size": 150, "overlap": 30}} if seed % 3 == 1 and "class" not in dataset.labels else {}
    options = [
        "--format",
        form,
        *dice.choice(([], ["--size", 144]) if tiles else _RESIZES),
        *as_options(dataset.settings | augment | tiles),
        "--workers",
        1,
    ]
    counts, output = (
        Counter(scene.split for scene in scenes for _ in range(4 if tiles else 1)),
        folder / "packed",
    )
    command = ("pack", source, "-o", output, *options)
    require(not succeeds(*command)["rejected"], "pictures were rejected")
    check_output(output, form, counts, expected, augmented=bool(augment))
    check_output(
        output, form, counts, expected, augmented=bool(augment), transform=None if augment else transforms
    )
    if dice.random() < 0.5:  # a repack that reuses every picture
        require(
            succeeds(*command, "--set", "filter.min_size=2")["processed"] == 0, "the repack decoded pictures"
        )
        check_output(output, form, counts, expected, augmented=bool(augment))
    else:
        succeeds(
            "pack",
            output,
            "-o",
            folder / "converted",
            "--format",
            other := dice.choice(forms),
            "--workers",
            1,
        )
        check_output(folder / "converted", other, counts, expected, augmented=bool(augment))
    return expected.checked


def main():
    from tests.support.forking import forked, shared_server

    parser = argparse.ArgumentParser(description="Check the labels of painted scenes against their pixels.")
    parser.add_argument("--scenes", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    given, each, checked, failed = parser.parse_args(), 20, Counter(), []
    with shared_server():
        for seed in range(given.seed, given.seed + given.scenes // each):
            with tempfile.TemporaryDirectory() as folder:
                if found := forked(run_trial, seed, Path(folder), each):
                    checked += found
                else:
                    failed.append(seed)
    print(f"{given.scenes:,} scenes. Checked: {dict(checked)}. Seeds that failed: {failed or 'none'}.")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
