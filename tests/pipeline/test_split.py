import json

import pytest

from packline.core.errors import DataError, UsageError
from packline.core.items import Item
from packline.core.recipe.loading import load_recipe
from packline.pipeline.split.assign import choose
from packline.sources.listing_writer import write_listing
from packline.workers.cores import usable_cores


@pytest.fixture
def split(tmp_path):
    def split(items, output=None, **rule):
        recipe = load_recipe(None, {"split": rule, "output": output or {}})
        listing = write_listing(
            tmp_path / "listing", [one if isinstance(one, Item) else Item(id=one) for one in items], 1 << 30
        )
        counts = choose(listing, recipe, str, [])
        return {
            name: [item.reason or json.loads(item.id) for item in listing.chosen(name)] for name in counts
        }

    return split


OWN = [Item(id=number, split=name) for number, name in enumerate(["train"] * 3 + ["valid"] * 2 + ["test"])]


@pytest.mark.parametrize(
    ("items", "rule", "expected"),
    [
        (range(3), {}, {"train": [0, 1, 2]}),
        (range(6), {"train": 3, "valid": 2}, {"train": [0, 1, 2], "valid": [3, 4]}),
        (range(4), {"train": 2}, {"train": [0, 1]}),
        (range(4), {"valid": 1}, {"train": [0, 1, 2], "valid": [3]}),
        (range(6), {"train": 3, "valid": 3, "limit": 2}, {"train": [0, 1], "valid": [3, 4]}),
        (range(4), {"valid": 1, "only": "val"}, {"valid": [3]}),
        (OWN, {}, {"train": [0, 1, 2], "valid": [3, 4], "test": [5]}),
        (OWN, {"valid": 0.9}, {"train": [0, 1, 2], "valid": [3, 4], "test": [5]}),
        (OWN, {"train": 1, "valid": 1}, {"train": [0], "valid": [3], "test": [5]}),
        ([7, "007", 7, "7"], {}, {"train": [7, "007", "duplicate_id", "7"]}),
    ],
)
def test_items_go_where_the_rule_says(split, items, rule, expected):
    assert split(items, **rule) == expected


def test_a_fraction_goes_by_the_id_alone(split):
    valid = split(range(2000), valid=0.1)["valid"]
    assert 160 < len(valid) < 240
    assert split(range(1000, 3000), valid=0.1)["valid"][:20] == [one for one in valid if one >= 1000][:20]
    assert split(range(2000), valid=0.1, seed=1)["valid"] != valid
    # Stored outputs rest on this very hash.
    assert valid[:5] == [0, 7, 14, 25, 29]


@pytest.mark.parametrize(
    ("items", "rule", "said"),
    [
        (range(4), {"train": 3, "valid": 2}, "needs 5 items for train and valid, and the source has only 4"),
        (OWN, {"valid": 3}, "needs 3 items for valid, and the source has only 2"),
        (OWN, {"only": "trian"}, "did you mean 'train'"),
    ],
)
def test_asking_for_what_is_not_there_is_refused(split, items, rule, said):
    with pytest.raises(UsageError, match=said):
        split(items, **rule)


def test_file_names_can_give_the_order(split):
    names = [f"{number}.jpg" for number in range(12)]
    assert split(sorted(names), {"index": "filename"}) == {"train": names}
    with pytest.raises(DataError, match="no file has the number 1"):
        split(["0.jpg", "2.jpg"], {"index": "filename"})


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "150000 100000"}),
        ("3:cpu,cpuacct:/a", {"cpu/cpu.cfs_quota_us": "200000", "cpu/cpu.cfs_period_us": "100000"}),
    ],
)
def test_workers_heed_affinity_and_cgroups(tmp_path, monkeypatch, membership, files):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: set(range(8)), raising=False)
    assert usable_cores(tmp_path) == 8
    for name, text in {"../../../proc/self/cgroup": membership, **files}.items():
        path = (tmp_path / "sys/fs/cgroup" / name).resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    assert usable_cores(tmp_path) == 2


def test_a_test_share_is_stable_and_moves_nothing_out_of_valid(split):
    plain, both, grown = (
        split(range(2000), valid=0.2),
        *(split(range(n), valid=0.2, test=0.1) for n in (2000, 3000)),
    )
    assert both["valid"] == plain["valid"]
    assert 160 < len(both["test"]) < 240
    assert all(set(both[name]) <= set(grown[name]) for name in both)
    assert split(range(6), valid=2, test=1) == {"train": [0, 1, 2], "valid": [3, 4], "test": [5]}
    assert split(OWN[:5], test=1) == {"train": [0, 1], "valid": [3, 4], "test": [2]}


def test_stratifying_gives_each_label_its_share(split):
    sizes = {"common": 200, "rare": 10, "single": 1}
    items = [
        Item(id=f"{label}/{n}", fields={"label": label}) for label, size in sizes.items() for n in range(size)
    ]
    found = split(items, valid=0.2, test=0.1, stratify=True)
    shares = {
        name: [sum(id.startswith(label) for id in ids) for label in sizes] for name, ids in found.items()
    }
    assert shares == {"train": [140, 7, 1], "valid": [40, 2, 0], "test": [20, 1, 0]}


@pytest.mark.parametrize(
    "rule", [{"group": "patient"}, {"group": "folder"}, {"group": "patient", "stratify": "label"}]
)
def test_a_group_stays_on_one_side(split, rule):
    def patients(count):
        items = [
            Item(id=f"scans/{who}/{n}.png", fields={"patient": who, "label": who % 2})
            for who in range(count)
            for n in range(3)
        ]
        found = split(items, valid=0.2, test=0.2, **rule)
        return {name: {id.split("/")[1] for id in ids} for name, ids in found.items()}

    sides = patients(100)
    assert sum(map(len, sides.values())) == 100
    assert 10 < len(sides["valid"]) < 30
    assert "stratify" in rule or all(own <= patients(150)[name] for name, own in sides.items())


def test_a_field_that_an_item_lacks_is_named(split):
    with pytest.raises(UsageError, match=r"split.group goes by patent, and a has none \(it has patient\)"):
        split([Item(id="a", fields={"patient": 1})], valid=0.5, group="patent")
