from packline.core.items import IgnoredFiles, SkippedFile
from packline.sources.listing_writer import write_listing
from packline.sources.unused_files import list_unused
from packline.storage.trees.opening import open_tree
from tests.support.sources import JPEG, write


def facts_of(tmp_path, listed):
    return write_listing(tmp_path / "listing", listed, 1000).metadata


def test_the_rest_of_a_tree_is_clutter_or_is_named(tmp_path):
    names = ["used.jpg", "b/2.jpg", "a/no-suffix", "README.dataset.txt", ".DS_Store", "a/1.xml", "more.tar"]
    tree = open_tree(write(tmp_path / "in", dict.fromkeys(names, JPEG) | {"what.xyz": "?"}))
    facts = facts_of(tmp_path, list_unused(tree, "used.jpg".__eq__, "Images have no row", "add one"))
    assert facts.ignored == 7
    assert facts.warnings[0] == "Images have no row (2, the first is a/no-suffix): add one."
    for notice, name in zip(facts.warnings[1:], ["more.tar", "what.xyz", "a/1.xml"], strict=True):
        assert f"(1, the first is {name})" in notice


def test_any_number_of_reasons_gives_few_warnings(tmp_path):
    facts = facts_of(
        tmp_path, [IgnoredFiles(), *(SkippedFile(f"{n}", f"Why {n}", "mend it", 2) for n in range(100))]
    )
    assert (facts.ignored, len(facts.warnings)) == (201, 21)
    assert "(160, the first is 20)" in facts.warnings[0]
