import pytest
from PIL import Image

from packline.core.recipe.loading import load_request
from packline.dataset.manifest import Manifest, StoreEntry
from packline.pipeline.resolve import resolve_pack


@pytest.fixture
def resolved(tmp_path):
    """Resolves a recipe for an output that has read a YOLO folder as plain photos."""
    source, output = tmp_path / "photos", tmp_path / "out"
    for folder in (source / "images", source / "labels", output, tmp_path / "other"):
        folder.mkdir(parents=True)
    Image.new("RGB", (8, 8)).save(source / "images/1.png")
    Image.new("RGB", (8, 8)).save(tmp_path / "other/1.png")
    (source / "labels/1.txt").write_text("0 0.5 0.5 0.2 0.2\n")
    saved = {"source": {"path": str(source), "kind": "folder", "layout": "top", "recursive": False}}
    saved["output"] = {"format": "lmdb"}
    digests = dict.fromkeys(("token", "index_checksum", "pixels", "inputs"), "0")
    entry = StoreEntry(
        split="train", format="lmdb", records=1, options={"labels": ["0"]}, recipe=saved, **digests
    )
    Manifest({"train": entry}).write(output)

    def resolve(overrides, name="photos", overwrite=False):
        request = load_request(None, str(tmp_path / name), str(output), overrides)
        return resolve_pack(request, overwrite).source

    return resolve


@pytest.mark.parametrize("overrides", [{}, {"source.kind": "auto"}])
def test_an_output_keeps_its_saved_keys_and_no_others(resolved, overrides):
    source = resolved(overrides)
    assert (source.kind, source.options) == ("folder", {"layout": "top"})


def test_a_given_key_wins_even_at_its_default(resolved):
    source = resolved({"source.layout": "auto"})
    assert (source.kind, source.layout) == ("folder", "auto")


def test_overwriting_forgets_them(resolved):
    source = resolved({}, overwrite=True)
    assert (source.kind, source.options) == ("yolo", {})


def test_another_source_is_read_afresh(resolved):
    assert resolved({}, name="other").options == {}
