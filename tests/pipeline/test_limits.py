"""Input past a limit is refused by the whole command, with too little memory to take it in."""

import base64
import os
import resource
import struct
import sys
import zipfile
import zlib

from tests.support.data import photo
from tests.support.forking import command, forked
from tests.support.runs import mark, pack
from tests.support.specimens import write_source
from tests.support.spying import HANGS, NEVER_OPENS

GIB = 1 << 30


def _capped(arguments):
    # macOS has no such limit to set.
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9, 2 * 10**9))
    return command(list(map(str, arguments)))


def capped(*arguments):
    return forked(_capped, arguments)


def reasons(report):
    assert report["ok"], report["error"]
    return {reject["source"]: (reject["reason"], reject["detail"]) for reject in report["rejected"]}


def huge_png(edge):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIBBBBB", edge, edge, 8, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        map(chunk, [header, b"IDAT" + zlib.compress(bytes(10**6)), b"IEND"])
    )


def test_too_many_pixels_bytes_or_seconds(tmp_path, server, spy):
    source = write_source(tmp_path / "source", 3)
    (source / "wide.png").write_bytes(huge_png(22_400))
    os.truncate(source / "0001.jpg", 3 * GIB)
    mark(source / "0002.jpg", HANGS)
    flags = ("--max-rejects", 3, "--set", "run.image_seconds=1")
    found = reasons(capped(*pack(source, tmp_path / "out", "lmdb", *flags)))
    for name, reason, setting in [
        ("wide.png", "too_large", "image.max_pixels"),
        ("0001.jpg", "too_large", "source.max_bytes"),
        ("0002.jpg", "timeout", "run.image_seconds"),
    ]:
        assert found[name][0] == reason and setting in found[name][1]


def test_a_zip_member_that_is_too_long(tmp_path, server):
    with zipfile.ZipFile(tmp_path / "photos.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.jpg", photo(1))
        archive.writestr("b.jpg", bytes(10**6))
        archive.getinfo("b.jpg").file_size = 3 * GIB
    found = reasons(capped(*pack(tmp_path / "photos.zip", tmp_path / "out")))
    assert found["b.jpg"][0] == "too_large"


def test_a_line_that_is_too_long(tmp_path, server):
    (tmp_path / "source").mkdir()
    with (tmp_path / "source/train_imgs.tsv").open("wb") as file:
        for number in range(40):
            file.write(b"%d\t%s\n" % (number, base64.b64encode(photo(number))))
        file.write(b"98\t")
        file.seek(GIB + 10, os.SEEK_CUR)
        file.write(b"\n99\t" + base64.b64encode(photo(99)) + b"\n")
    report = capped(*pack(tmp_path / "source", tmp_path / "out"))
    assert [reason for reason, _ in reasons(report).values()] == ["too_large"]
    assert report["processed"] == 41


def test_a_recipe_that_is_too_long_or_expands(tmp_path):
    levels = "".join(f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 10)}]\n" for n in range(12))
    (tmp_path / "aliases.yaml").write_text(f"a0: &a0 text\n{levels}")
    (tmp_path / "long.yaml").write_text("source: {path: photos}\n")
    os.truncate(tmp_path / "long.yaml", 3 * GIB)
    for name in ("aliases.yaml", "long.yaml"):
        report = capped("pack", tmp_path / name, "-o", tmp_path / "out")
        assert report["status"] == 2 and "PACKLINE_MAX_RECIPE_BYTES" in report["error"]


def test_a_file_that_never_opens_is_a_timeout(tmp_path, server, spy):
    source = write_source(tmp_path / "source", 30)
    (source / "0025.jpg").rename(source / f"0025{NEVER_OPENS}")
    report = capped(*pack(source, tmp_path / "out", "lmdb", "--set", "run.image_seconds=1"))
    assert [(name, reason) for name, (reason, _) in reasons(report).items()] == [
        (f"0025{NEVER_OPENS}", "timeout")
    ]
