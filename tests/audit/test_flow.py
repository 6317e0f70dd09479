import json
import shutil

import pytest
import timm
import torch
from PIL import Image
from safetensors.torch import save_file

from packline.audit.model import Embedder
from tests.support import pictures
from tests.support.commands import cli, refused, succeeds
from tests.support.data import edit_lmdb, stored
from tests.support.sources import write
from tests.support.viewing import viewing


@pytest.fixture
def model(tmp_path):
    """A tiny network with random weights tells colours apart, which is enough here."""
    torch.manual_seed(0)
    network, folder = timm.create_model("test_convnext"), tmp_path / "model"
    config = {"architecture": "test_convnext", "num_classes": 1000, "pretrained_cfg": network.pretrained_cfg}
    write(folder, {"config.json": json.dumps(config)})
    save_file(network.state_dict(), folder / "model.safetensors")
    return folder


def tinted(colour, seed):
    return pictures.saved(
        Image.blend(pictures.photo(64, 64, seed), Image.new("RGB", (64, 64), colour), 0.6), "PNG"
    )


def test_an_audit_ranks_keeps_its_embeddings_and_removes_nothing(server, tmp_path, model, monkeypatch):
    files = {
        f"{name}/{n}.png": tinted(name, n + 50 * at)
        for at, name in enumerate(("red", "blue"))
        for n in range(20)
    }
    files |= {"red/wrong.png": tinted("blue", 200), "red/twin.png": files["red/3.png"]}
    succeeds(*(pack := ("pack", write(tmp_path / "in", files), "-o", out := tmp_path / "out")))
    before, audit, embed, calls = stored(out), ("audit", out, "--model", model), Embedder.embed, []

    def stop_after_one_batch(self, batch):
        calls.append(len(batch))
        if len(calls) == 2:
            raise KeyboardInterrupt
        return embed(self, batch)

    monkeypatch.setattr(Embedder, "embed", stop_after_one_batch)
    assert cli(*audit).status == 130
    report = succeeds(*audit)
    assert (calls, report["pictures"], report["embedded"]) == ([32, 9, 9], 42, 9)
    assert report["copies"][0]["sources"] == ["red/3.png", "red/twin.png"]
    assert (
        report["labels"][0].items()
        >= {"source": "red/wrong.png", "class": "red", "suggested": "blue"}.items()
    )
    assert stored(out) == before and report["warnings"] == []

    write(tmp_path / "in", {"blue/green.png": tinted("lime", 300)})
    shutil.move(tmp_path / "in/red/wrong.png", tmp_path / "in/blue/right.png")
    succeeds(*pack)
    with viewing(out) as client:
        assert "earlier pack" in client.screen(finding="labels")["status"]
        assert client.names(finding="copies")[:2] == ["red/3.png", "red/twin.png"]
        assert succeeds(*audit)["embedded"] == 1
        assert client.names(finding="outliers")[0] == "blue/green.png"


def test_anyones_store_is_audited_and_what_went_unchecked_is_said(server, tmp_path, model, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    entries = {f"64-{n:08}": tinted("red", n) for n in range(3)} | {"64-00000003": b"broken", "length": b"4"}
    edit_lmdb(store := tmp_path / "store", entries)
    unread, unlabelled = succeeds("audit", store, "--model", model)["warnings"]
    assert "1 picture could not be read" in unread and "No label was checked" in unlabelled
    assert "neither a folder" in refused("audit", store, "--model", tmp_path / "absent")
    assert "nothing at" in refused("audit", tmp_path / "absent")
    (model / "model.safetensors").write_bytes(b"cut")
    assert "cannot be loaded" in refused("audit", store, "--model", model)
