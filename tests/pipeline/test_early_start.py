from contextlib import closing

import pytest

from packline.core.recipe.loading import load_recipe
from packline.dataset.digests import pixel_settings
from packline.flows.pack import pack as pack_flow
from packline.pipeline.resize.early_start import resize_ahead, start_early_resize
from packline.pipeline.resolve import resolve
from packline.pipeline.run import PRELOADED_MODULES
from packline.workers.fork_server import ForkServer, prestart_fork_server
from packline.workers.pool import Pool
from tests.support.data import photo
from tests.support.processes import wait_for
from tests.support.runs import mark, sha1s
from tests.support.specimens import read_output, write_source
from tests.support.spying import CRASHES


@pytest.fixture(autouse=True)
def _new_fork_servers(server, monkeypatch):
    """A shared one has seen a resize stage begin, and so starts nothing early."""
    monkeypatch.setattr("packline.workers.fork_server.ForkServer", ForkServer)


def packed_after_a_guess(source, output, guess, meanwhile=lambda: None):
    recipe = resolve(load_recipe(None, {"source.path": str(source), "resize.size": guess}))
    with prestart_fork_server(PRELOADED_MODULES) as forks:
        for shelf in range(2):
            with closing(Pool(1, forks=forks)) as worker:
                worker.run(resize_ahead, str(source), pixel_settings(recipe), shelf, 2)
        meanwhile()
        return pack_flow(source=str(source), output=str(output), overrides={"resize.size": 16})


@pytest.mark.parametrize("guess", [16, 24])
def test_an_early_render_is_used_only_for_the_same_bytes_and_settings(server, spy, tmp_path, guess):
    source = write_source(tmp_path / "source", 6)

    def replace_one():
        assert len(spy.take_decodes()) == 6
        (source / "0002.jpg").write_bytes(photo(99, (40, 30)))

    assert packed_after_a_guess(source, tmp_path / "out", guess, replace_one)["processed"] == 6
    assert sorted(spy.take_decodes()) == sha1s(source.glob("0002.jpg" if guess == 16 else "*.jpg"))
    pack_flow(source=str(source), output=str(tmp_path / "plain"), overrides={"resize.size": 16})
    assert read_output(tmp_path / "out") == read_output(tmp_path / "plain")


def test_a_first_pack_of_a_folder_decodes_before_its_flow_starts(server, spy, tmp_path, monkeypatch):
    monkeypatch.setattr("packline.pipeline.resize.early_start.usable_cores", lambda: 2)
    source, output = write_source(tmp_path / "source", 6), tmp_path / "out"
    settings = {"source.path": str(source), "output.path": str(output), "resize.size": 16}
    with prestart_fork_server(PRELOADED_MODULES) as forks:
        start_early_resize(forks, resolve(load_recipe(None, settings)))
        log = spy.folder / "decodes"
        wait_for(lambda: log.exists() and len(log.read_text().split()) == 6)
        early = spy.take_decodes()
        assert (
            pack_flow(source=str(source), output=str(output), overrides={"resize.size": 16})["processed"] == 6
        )
    assert sorted(early) == sha1s(source.glob("*.jpg"))
    assert spy.take_decodes() in ([], early[-1:]), "only the last can still have been under way"


def test_a_photo_that_crashes_an_early_worker_is_rejected_as_ever(server, spy, tmp_path):
    source = write_source(tmp_path / "source", 30)
    mark(source / "0002.jpg", CRASHES)
    report = packed_after_a_guess(source, tmp_path / "out", 16)
    assert [(one["source"], one["reason"]) for one in report["rejected"]] == [("0002.jpg", "crashed")]
