import os

import packline
from packline.sources.layouts.coco.layout import CocoLayout
from tests.support.commands import succeeds
from tests.support.scenes import scene, write_coco


def test_annotations_are_parsed_again_only_after_a_change(server, tmp_path, monkeypatch):
    source, scans, scan = write_coco(tmp_path / "coco", {"train": [1, 2]}), [], CocoLayout.scan
    monkeypatch.setattr(CocoLayout, "scan", lambda *given: scans.append(1) or scan(*given))

    def pack(*options, path=source, out=source / "packed"):
        before, report = len(scans), succeeds("pack", path, "-o", out, *options)
        return len(scans) - before, report

    (_, first), (parsed, again) = pack(), pack()
    assert not parsed and all(
        first[key] == again[key] for key in ("reading", "fingerprint", "warnings", "objects")
    )

    # An edit that keeps the file's size and time.
    status = (path := source / "annotations/captions_train2017.json").stat()
    path.write_text(path.read_text().replace("An L.", "An M."))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert pack()[0] and packline.open(source / "packed")[0]["captions"] == ["An M."]
    (source / "train2017/2.png").write_bytes(scene(grey=7))
    assert pack()[1]["processed"] == 1
    assert pack(*(renamed := ("--set", "classes.rename={ell: hook}")))[1]["reading"]["classes"] == [
        "hook",
        "edge",
    ]
    (kept,) = source.glob("packed/.work/kept/listing-*")
    kept.write_bytes(kept.read_bytes().replace(b"An M.", b"An X."))
    assert pack(*renamed)[0] and packline.open(source / "packed")[0]["captions"] == ["An M."]
    # These images lie outside the source's folder.
    assert [pack(path=source / "annotations", out=tmp_path / "other")[0] for _ in range(2)] == [1, 1]
