from types import SimpleNamespace

import pytest

from packline.core.items import Item
from packline.core.recipe.loading import load_recipe
from packline.pipeline.resize.chunks import cut_chunks
from packline.pipeline.resolve import resolve
from packline.pipeline.split.assign import split_listing
from packline.sources.listing_writer import write_listing
from tests.support.commands import succeeds
from tests.support.runs import long_source, pack
from tests.support.specimens import read_output

COUNT, SECONDS_A_PHOTO = 20_000, 0.003


@pytest.fixture
def chunks(tmp_path):
    recipe = resolve(
        load_recipe(None, {"source.path": str(tmp_path), "source.kind": "folder", "resize.size": 256})
    )
    listing = write_listing(tmp_path / "listing", (Item(id=id, size=160_000) for id in range(COUNT)), 1 << 30)
    split_listing(listing, recipe)

    def chunks(workers, seconds):
        found, store = (
            [],
            SimpleNamespace(recipe=recipe, listing=listing, name="train", items=COUNT, workers=workers),
        )
        for chunk in cut_chunks(store, lambda: found[0].stop * seconds):
            found.append(chunk)
        return found

    return chunks


@pytest.mark.parametrize("workers", [1, 2, 16, 64, 512])
def test_more_workers_make_no_more_tasks_and_every_item_is_in_one_piece(chunks, workers):
    found = chunks(workers, SECONDS_A_PHOTO)
    assert len(found) <= 20
    assert [rank for chunk in found for piece in chunk.pieces for rank in range(piece.start, piece.stop)] == [
        *range(COUNT)
    ]


@pytest.mark.parametrize("seconds", [SECONDS_A_PHOTO, 0.1])
def test_a_chunk_takes_under_a_minute_however_slow_the_work(chunks, seconds):
    assert max(chunk.stop - chunk.start for chunk in chunks(2, seconds)) * seconds / 2 < 60


@pytest.mark.parametrize("form", ["lmdb", "tfrecord"])
def test_chunks_of_several_pieces_give_the_same_records(server, tmp_path, form):
    source = long_source(tmp_path / "source", 120)
    for workers in (1, 4):
        succeeds(*pack(source, tmp_path / str(workers), form, "--set", f"run.workers={workers}"))
    assert read_output(tmp_path / "1") == read_output(tmp_path / "4")
