import os
import tarfile

import pytest

import packline
from packline.core.errors import PacklineError
from packline.storage import compressed
from tests.support.commands import succeeds
from tests.support.data import photo
from tests.support.sources import JPEG, listed, write, write_tar

PETS = [
    ("./pets/train/cat/1.jpg", JPEG + b"1"),
    ("./pets/train/cat/1.txt", b"A cat"),
    ("./pets/val/dog/2.jpg", JPEG),
]


@pytest.mark.parametrize(
    ("name", "mode"), [("a.tar", "w"), ("a.tar.gz", "w:gz"), ("a.tar", "w:bz2"), ("a.txz", "w:xz")]
)
def test_a_tar_of_a_folder_is_that_folder(tmp_path, name, mode):
    found = listed("auto", write_tar(tmp_path / name, PETS, mode))
    assert found.places == {"train/cat/1.jpg": ("train", "cat"), "val/dog/2.jpg": ("valid", "dog")}
    assert (found.read("train/cat/1.jpg"), found.fields["train/cat/1.jpg"]["captions"]) == (
        JPEG + b"1",
        ["A cat"],
    )


def test_imagenets_tar_of_class_tars(tmp_path):
    inner = {
        name: write_tar(tmp_path / name, [(f"{name[:2]}_{n}.JPEG", JPEG + name.encode()) for n in range(2)])
        for name in ("n1.tar", "n2.tar")
    }
    found = listed(
        "auto", write_tar(tmp_path / "train.tar", [(name, path.read_bytes()) for name, path in inner.items()])
    )
    assert [name for _, name in found.places.values()] == ["n1", "n1", "n2", "n2"]
    assert found.read("n2/n2_1.JPEG") == JPEG + b"n2.tar"


@pytest.mark.parametrize("form", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_long_names_and_links_in_every_kind_of_tar(tmp_path, form):
    files = {
        "cat/1.jpg": JPEG * 40,
        f"cat/{'x' * 90}/猫{'y' * 60}.jpg": JPEG + b"long",
        "dog/猫.jpg": JPEG + b"2",
    }
    source = write(tmp_path / "in", files)
    os.link(source / "cat/1.jpg", source / "dog/hard.jpg")
    (source / "dog/soft.jpg").symlink_to("../cat/1.jpg")
    with tarfile.open(tmp_path / "a.tar", "w", format=form) as archive:
        archive.add(source, "pets")
    found = listed("auto", tmp_path / "a.tar")
    assert {id: found.read(id) for id in found.good} == files | dict.fromkeys(
        ("dog/hard.jpg", "dog/soft.jpg"), JPEG * 40
    )


def test_annotated_layouts_within_a_tar(tmp_path):
    members = [("set/images/a.jpg", JPEG), ("set/labels/a.txt", b"0 .5 .5 .5 .5")]
    assert listed("auto", write_tar(tmp_path / "a.tgz", members, "w:gz")).objects("images/a.jpg") == [
        ("0", [0.25, 0.25, 0.5, 0.5])
    ]


def test_one_that_is_cut_or_unpacks_too_far_is_refused(tmp_path, monkeypatch):
    path = write_tar(tmp_path / "a.tar", PETS)
    os.truncate(path, 2048)
    with pytest.raises(PacklineError, match="cut off"):
        listed("auto", path)
    monkeypatch.setattr(compressed, "_ALWAYS_ALLOWED", 1000)
    with pytest.raises(PacklineError, match="unpacks to over"):
        listed("auto", write_tar(tmp_path / "b.tgz", [("cat/1.jpg", bytes(5_000_000))], "w:gz"))


def test_no_member_lands_anywhere_and_a_repair_reads_the_tar_again(server, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    members = [("../../up/1.jpg", photo(1)), (f"{tmp_path}/abs/2.jpg", photo(2))]
    succeeds(
        "pack", write_tar(tmp_path / "a.tgz", members, "w:gz"), "-o", tmp_path / "out", "--format", "folder"
    )
    assert len(packline.open(tmp_path / "out")) == 2 and sorted(os.listdir(tmp_path)) == ["a.tgz", "out"]
    assert not list((tmp_path / "out").rglob("*.tar"))
    assert succeeds("repair", tmp_path / "out", "--indices", 1)["processed"] == 1


@pytest.mark.parametrize("kind", [tarfile.SYMTYPE, tarfile.LNKTYPE])
def test_a_link_may_come_before_its_target(tmp_path, kind):
    link = tarfile.TarInfo("pets/dog/2.jpg")
    link.type, link.linkname = kind, "../cat/1.jpg" if kind == tarfile.SYMTYPE else "pets/cat/1.jpg"
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        archive.addfile(link)
        archive.add(write(tmp_path, {"1.jpg": JPEG}) / "1.jpg", "pets/cat/1.jpg")
    assert listed("auto", tmp_path / "a.tar").read("dog/2.jpg") == JPEG
