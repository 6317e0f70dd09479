"""`resplit`, stratifying by objects, and folds."""

import json
import random
from collections import Counter, defaultdict

import pytest

import packline
from packline.core.items import FieldDeclaration, Item
from packline.core.recipe.model import Recipe
from packline.core.schema import TAG_FIELDS
from packline.pipeline.split.assign import choose
from packline.sources.listing_writer import write_listing
from tests.scenes.trials import as_options
from tests.support.commands import refused, succeeds
from tests.support.data import photo
from tests.support.sources import write


def split_up(tmp_path, items, types=TAG_FIELDS, **settings):
    listing = write_listing(tmp_path / "listing", [FieldDeclaration(types), *items], 1)
    choose(listing, Recipe.model_validate({"split": settings}), str, [])
    return [
        (store, json.loads(fields)) for store, fields in listing.query("SELECT store, fields FROM chosen")
    ]


@pytest.mark.parametrize("seed", range(20))
def test_every_class_with_ten_pictures_is_in_every_split(tmp_path, seed):
    dice = random.Random(seed)
    tags = [
        {f"c{int(dice.paretovariate(0.5)) % 90}" for _ in range(dice.randrange(6))}
        for _ in range(dice.randint(40, 300))
    ]
    items = [
        Item(id=at, fields={"tags": sorted(own), "tag_labels": [0] * len(own)}) for at, own in enumerate(tags)
    ]
    placed = split_up(tmp_path, items, valid=0.1, test=0.04, stratify="classes", seed=seed)
    for name, count in Counter(name for own in tags for name in own).items():
        splits = {split for split, fields in placed if name in fields["tags"]}
        assert "train" in splits and (count < 10 or len(splits) == 3), (name, count)
    assert 0.7 < sum(split == "train" for split, _ in placed) / len(placed) < 0.95


def test_folds_differ_by_at_most_one_patient_of_each_class(tmp_path):
    fields = [{"patient": at // 2, "label": int(at // 2 % 21 == 0)} for at in range(2 * 21 * 13)]
    items = [Item(id=at, fields=own) for at, own in enumerate(fields)]
    patients = defaultdict(set)
    for _, own in split_up(tmp_path, items, {}, folds=5, group="patient", stratify="label"):
        patients[own["label"], own["fold"]].add(own["patient"])
    assert [sorted(len(patients[label, fold]) for fold in range(5)) for label in (0, 1)] == [
        [52] * 5,
        [2, 2, 3, 3, 3],
    ]


def write_classes(root, numbers):
    return write(root, {f"{'ab'[number % 2]}/{number}.jpg": photo(number) for number in numbers})


def list_places(output):
    return {
        one["id"]: (split, one.get("fold"))
        for split in ("train", "valid")
        for one in packline.open(output, split)
    }


def test_growth_moves_nothing_and_copies_share_a_fold(server, tmp_path):
    source, out = write_classes(tmp_path / "in", range(20)), tmp_path / "out"
    write(source, {f"a/copy{at}.jpg": photo(0) for at in range(3)})
    command = (
        "pack",
        source,
        "-o",
        out,
        *as_options({"split": {"valid": 0.2, "stratify": True, "folds": 3}}),
    )
    succeeds(*command)
    before = list_places(out)
    assert succeeds(*command)["changes"]["relabelled"]["total"] == 0 and list_places(out) == before
    write(write_classes(source, range(20, 40)), {f"b/copy{at}.jpg": photo(2 * at + 1) for at in range(4)})
    (source / "b/11.jpg").rename(source / "b/moved.jpg")
    succeeds(*command)
    after, before["b/moved.jpg"] = list_places(out), before.pop("b/11.jpg")
    assert (
        before.items() <= after.items()
        and len({after[f"a/copy{at}.jpg"] for at in range(3)} | {after["a/0.jpg"]}) == 1
    )
    assert all(after[f"b/copy{at}.jpg"] == after[f"b/{2 * at + 1}.jpg"] for at in range(4))
    assert 7 <= Counter(after.values())["valid", None] <= 12

    held, rest = (packline.open(out, split, fold=2) for split in ("valid", "train"))
    assert {one["id"] for one in held} == {id for id, place in after.items() if place == ("train", 2)}
    assert {one["fold"] for one in rest} == {0, 1} and rest.index_of(rest[-1]["id"]) == len(rest) - 1
    with pytest.raises(packline.UsageError, match="folds 0 to 2"):
        packline.open(out, fold=3)
    assert "transform" in refused(*command, "--set", "augment=[HorizontalFlip]")


def test_a_new_picture_follows_a_group_that_its_copy_has_moved(server, tmp_path):
    files = {f"p{at}/1.jpg": photo(at // 2) for at in range(16)}
    command = ("pack", tmp_path / "in", "-o", tmp_path / "out", "--valid", 0.5, "--set", "split.group=folder")
    for more in (files, {f"p{at}/2.jpg": photo(20 + at) for at in range(16)}):
        write(tmp_path / "in", more)
        succeeds(*command)
    assert len({(id.partition("/")[0], split) for id, split in list_places(tmp_path / "out").items()}) == 16


def test_a_stratified_output_that_grew_gets_its_lost_index_back(server, tmp_path):
    out = tmp_path / "out"
    for count in (10, 30):
        succeeds(
            "pack",
            write_classes(tmp_path / "in", range(count)),
            "-o",
            out,
            "--valid",
            0.3,
            "--set",
            "split.stratify=true",
        )
    before, token = (
        list_places(out),
        json.loads((out / "manifest.json").read_text())["stores"]["valid"]["token"],
    )
    (out / f"index/{token}.sqlite").unlink()
    succeeds("repair", out)
    assert list_places(out) == before


def test_resplit_pools_the_splits_but_for_one_with_no_labels(server, tmp_path):
    rows = [
        f"{at % 6},{split}/{at}.jpg,{'ab'[at % 2]}"
        for split, own in (("train", range(6)), ("val", range(6, 12)))
        for at in own
    ]
    rows += ["0,test/12.jpg,"]
    files = {row.split(",")[1]: photo(at) for at, row in enumerate(rows)}
    source = write(tmp_path / "in", files | {"metadata.csv": "\n".join(["id,path,label", *rows])})
    settings = {"split": {"resplit": True, "valid": 0.17, "test": 0.17, "stratify": "classes"}}
    report = succeeds("pack", source, "-o", tmp_path / "out", *as_options(settings))
    assert {name: one["records"] for name, one in report["splits"].items()} == {
        "train": 8,
        "valid": 2,
        "test": 2,
        "unlabelled": 1,
    }
    assert {"valid/0", 0} & list_places(tmp_path / "out").keys()
