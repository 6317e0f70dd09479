import json
import os
import re
import signal
import socket

import httpx
import numpy as np
import pytest
from PIL import Image, ImageFilter

import packline
from packline.dataset.locating import locate
from packline.view.marks import MarkFile
from packline.view.repack import write_commands
from tests.support import pictures
from tests.support.commands import start, succeeds
from tests.support.data import edit_lmdb, photo, pixels_of, write_photos
from tests.support.pictures import saved
from tests.support.scenes import red, write_coco
from tests.support.sources import write
from tests.support.viewing import run_as_given, viewing


def test_each_filter_finds_its_records(server, tmp_path):
    blurred = pictures.photo(90, 80, 1).filter(ImageFilter.GaussianBlur(6))
    files = {
        "train/cat/sharp.png": saved(pictures.photo(200, 150), "PNG"),
        "train/cat/sharp.txt": "An ÉCLAIR (50% off)",
        "train/cat/blurred.png": saved(blurred, "PNG"),
        "train/dog/night.png": saved(pictures.photo(90, 80, 2).point(lambda level: level // 8), "PNG"),
        "val/dog/twin.png": saved(pictures.photo(200, 150), "PNG"),
    }
    succeeds("pack", write(tmp_path / "in", files), "-o", tmp_path / "out", "--format", "parquet")
    with viewing(tmp_path / "out") as client:

        def find(**query):
            return sorted(name.rpartition("/")[2][:-4] for name in client.names(**query))

        assert find() == ["blurred", "night", "sharp", "twin"]
        assert find(split="valid") == ["twin"]
        assert find(**{"class": "dog"}) == ["night", "twin"]
        assert find(text="(50% éclair") == ["sharp"]
        assert find(text="NIGHT.p") == ["night"]
        assert find(text=".*") == []
        assert find(min_size=81) == ["sharp", "twin"]
        assert find(max_size=80, **{"class": "cat"}) == ["blurred"]
        assert client.names(max_sharpness=50) == ["train/cat/blurred.png", "train/dog/night.png"]
        assert find(finding="dark") == ["night"]
        assert find(finding="leaks") == find(finding="label_conflicts") == ["sharp", "twin"]
        assert "Run packline audit" in client.screen(finding="outliers")["status"]
        assert client.names(start=4) == ["val/dog/twin.png"]
        assert sorted(client.get("classes").json()["counts"]) == [["cat", 2], ["dog", 2]]
        for query, words in (({"min_size": "x"}, "min_size"), ({"split": "vald"}, "did you mean 'valid'")):
            assert (answer := client.get("records", **query)).status_code == 400 and words in answer.text
        assert client.get("pictures/4").status_code == 400


def test_label_maps_are_filtered_by_their_values_and_have_a_key(server, tmp_path):
    maps = {
        name: Image.fromarray(np.uint8([[0, value]])).resize((48, 36), 0)
        for name, value in (("a", 1), ("b", 2))
    }
    files = {f"masks/{name}.png": saved(one, "PNG") for name, one in maps.items()}
    source = write(tmp_path / "in", files | {"images/a.jpg": photo(1), "images/b.jpg": photo(2)})
    succeeds("pack", source, "-o", tmp_path / "out", "--set", "source.classes=[background, sky, road]")
    with viewing(tmp_path / "out") as client:
        assert client.names(**{"class": "road"}) == ["images/b.jpg"]
        assert re.findall("</i>(.*?)</li>", client.get("records/1").json()["html"]) == ["road"]


def test_an_id_that_two_splits_share_is_marked_in_one_and_stays_out(server, tmp_path):
    source, out = write_coco(tmp_path / "coco", {"train": [1, 2], "val": [2, 3]}), tmp_path / "out"
    succeeds(*(pack := ("pack", source, "-o", out, "--size", 60, "--format", "coco")))
    with viewing(out) as client:
        assert client.names() == ["train2017/1.png", "train2017/2.png", "val2017/2.png", "val2017/3.png"]
        assert red(pixels_of(client.get("pictures/0").content)).any()
        client.mark([0, 2, 3])
        marks, version = client.mark([0], False), client.version
        assert (tmp_path / "out.exclude.txt").read_text() == "valid/2\n3\n"
        assert client.names(finding="marked") == ["val2017/2.png", "val2017/3.png"]
        (command,) = client.mark([3], False)["commands"]
        assert marks["count"] == 2 and run_as_given(command)["processed"] == 0
        # A page of the pack before would mark the wrong record.
        assert client.http.post(f"/{version}/marks", json={"records": [2], "marked": True}).status_code == 409
        assert client.names(split="valid") == ["val2017/3.png"]
    assert succeeds(*pack)["excluded"] == 1
    assert succeeds(*pack, "--set", "filter.exclude=null")["excluded"] == 0


@pytest.mark.parametrize(
    "options",
    [
        "--format webdataset --codec webp --quality 70 --size 24x16 --resize stretch --set augment=[HorizontalFlip]",
        "--size 16,24 --exact --valid 0.3 --set split.seed=3 --set image.alpha=black --max-rejects 50%",
        "--format stylegan2 --set output.single=true --set classes.rename={a:_b} --limit 5 --max-rejects 3",
    ],
)
def test_the_command_packs_as_before_but_for_the_marks(server, tmp_path, options):
    source = write_photos(tmp_path / "it's here/a", 6).parent
    write(source, {f"a/bad {number}.jpg": b"" for number in range(3 * ("rejects" in options))})
    words = [word.replace(":_", ": ") for word in options.split()]
    before = succeeds("pack", source, "-o", out := tmp_path / "out", *words)
    (marks := tmp_path / "#no: one.txt").touch()
    (command,) = write_commands(locate(out), str(out), marks)
    after = run_as_given(command)
    assert (after["processed"], after["fingerprint"]) == (0, before["fingerprint"])


def test_marks_keep_the_rest_of_the_file_and_spell_any_id(server, tmp_path):
    names = ["plain.jpg", " space.jpg", "line\nbreak.jpg", os.fsdecode(b"\xff.jpg"), '"é".jpg', "#1.jpg"]
    source = write(
        tmp_path / "in", {name: photo(seed) for seed, name in enumerate([*names, "old.jpg", "kept.jpg"])}
    )
    (path := tmp_path / "marks.txt").write_text("# blurred\r\n\r\n old.jpg ", "utf-16")
    marks = MarkFile(path, ["train"], None)
    marks.add(("train", json.dumps(name), False) for name in [*names, "old.jpg", "kept.jpg"])
    marks.remove([("train", '"kept.jpg"')])
    assert path.read_text().startswith("# blurred\n\n old.jpg \nplain.jpg\n")
    report = succeeds("pack", source, "-o", tmp_path / "out", "--set", f"filter.exclude={path}")
    assert (report["warnings"], packline.table(tmp_path / "out")["id"].to_pylist()) == ([], ["kept.jpg"])


def test_the_command_serves_anyones_store_to_its_own_page_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    edit_lmdb(tmp_path / "store", {"64-00000000": photo(0), "64-00000002": photo(2), "length": b"3"})
    with start("view", tmp_path / "store", "--no-browser") as viewer:
        try:
            origin = re.search(r"http://127\.0\.0\.1:\d+", viewer.stderr.readline())[0]
            with httpx.Client(base_url=origin, trust_env=False, timeout=120) as http:
                page = http.get("/")
                assert "default-src 'none'" in page.headers["content-security-policy"]
                version = re.search('data-version="(.*?)"', page.text)[1]
                assert [http.get(f"/{version}/pictures/{at}").status_code for at in range(3)] == [
                    200,
                    404,
                    200,
                ]
                assert http.get(f"/{version}/records?min_size=36").json()["status"] == "2 of 3 records."
                change = {"records": [0], "marked": True}
                for headers in ({"Origin": "http://site.example"}, {"Sec-Fetch-Site": "same-site"}):
                    assert http.post(f"/{version}/marks", json=change, headers=headers).status_code == 403
                assert http.get("/", headers={"Host": "site.example"}).status_code == 400
                assert not (tmp_path / "store.exclude.txt").exists()
        finally:
            viewer.send_signal(signal.SIGINT)
        assert viewer.wait(60) == 0 and "Traceback" not in viewer.stderr.read()


def test_another_account_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    edit_lmdb(tmp_path / "store", {"64-00000000": photo(0), "length": b"1"})
    with viewing(tmp_path / "store") as client, socket.socket() as connection:
        monkeypatch.setattr("packline.server.access.find_owner", lambda *ends: os.geteuid() + 1)
        connection.connect(("127.0.0.1", httpx.URL(client.origin).port))
        assert connection.recv(100).startswith(b"HTTP/1.1 403")
