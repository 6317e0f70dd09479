"""Lists of URLs as sources. Listing asks no host."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from packline.core.errors import UsageError
from packline.core.links import is_linked
from packline.download.hashes import add_expected_hashes
from tests.support.sources import JPEG, json_lines, listed, write

URLS = ["https://a.test/w_1,h_2/1.jpg;v=2", "http://b.test/val/show?id=2&x=a%20b", "HTTP://c.test/3"]
TEXTS = ["a cat, asleep", "a dog in a car", "two red birds"]
ROWS = [{"URL": url, "TEXT": text} for url, text in zip(URLS, TEXTS, strict=True)]


def lines(form):
    return "".join(form.format(**row) + "\n" for row in ROWS)


def links_in(path, **settings):
    found = listed("auto", path, **settings)
    assert not found.bad
    assert all(is_linked(item.fingerprint) for item in found.good.values())
    return found


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "url,text\n" + lines('"{URL}","{TEXT}"')),
        ("a.csv", lines('"{URL}","{TEXT}"')),
        ("a.csv", "image;text\n" + lines('"{URL}";{TEXT}')),
        ("a.tsv", "TEXT\tImage URL\n" + lines("{TEXT}\t {URL} ")),
        ("a.tsv", lines("{URL}\t{TEXT}")),
        ("a.tsv", lines("{TEXT}\t{URL}")),
        ("a.txt", lines("{URL} {TEXT}")),
        ("a.txt", lines('"{URL}";{TEXT}')),
        ("a.jsonl", json_lines(*ROWS)),
        ("a.json", json.dumps(ROWS)),
    ],
)
def test_urls_with_captions(tmp_path, name, text):
    expected = {
        url: {"url": url, "text": own, "captions": [own]} for url, own in zip(URLS, TEXTS, strict=True)
    }
    found = links_in(write(tmp_path, {name: text}) / name)
    assert found.fields == expected
    assert {item.split for item in found.good.values()} == {None}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("form", ["{URL}", ' "{URL}" \r\n'])
@pytest.mark.parametrize("top", ["", "# my list\n\n"])
def test_a_text_file_of_urls(tmp_path, encoding, form, top):
    write(tmp_path, {"urls.txt": (top + lines(form)).encode(encoding)})
    assert links_in(tmp_path / "urls.txt").fields == {url: {"url": url} for url in URLS}


def test_parquet_files_alone_or_in_a_folder(tmp_path):
    for name, rows in {"train-0": ROWS[:1], "train-1": ROWS[1:2], "test-0": ROWS[2:]}.items():
        pq.write_table(pa.Table.from_pylist(rows), tmp_path / f"{name}.parquet")
    output = {"out/manifest.json": '{"packline": 3}', "out/index/a.sqlite": "", "out/train/1.jpg": JPEG}
    write(tmp_path, {"README.md": "https://a.test/", **output})
    assert list(links_in(tmp_path / "train-0.parquet").good) == URLS[:1]
    found = links_in(tmp_path)
    assert [found.good[url].split for url in URLS] == ["train", "train", "test"]
    assert not found.notices


def test_urls_are_credits_where_the_table_names_files(tmp_path):
    table = write(tmp_path, {"list.csv": f"id,url\nrex,{URLS[1]}\n"}) / "list.csv"
    assert links_in(table).fields == {"rex": {"url": URLS[1]}}
    (item,) = listed("auto", write(tmp_path, {"rex.jpg": JPEG}) / "list.csv").good.values()
    assert item.location == "rex.jpg"


@pytest.mark.parametrize("column", ["url", "image"])
def test_no_row_of_a_list_reads_a_file_outside_its_folder(tmp_path, column):
    others = [tmp_path / "own.jpg", "../own.jpg", f"file://{tmp_path}/own.jpg"]
    rows = json_lines(*({column: str(one)} for one in (*URLS, *others)))
    assert len(links_in(write(tmp_path, {"own.jpg": JPEG, "in/a.jsonl": rows}) / "in/a.jsonl").good) == 6


def test_boxes_are_grouped_by_url_without_its_password(tmp_path):
    rows = "".join(f"{at},http://me:word@a.test/1.jpg,0,0,{at + 5},9,cat\n" for at in range(2))
    found = links_in(write(tmp_path, {"a.csv": "id,url,xmin,ymin,xmax,ymax,class\n" + rows}) / "a.csv")
    assert len(found.objects("http://a.test/1.jpg")) == 2


def test_a_column_of_hashes(tmp_path):
    rows = json_lines(*(row | {"MD5": own} for row, own in zip(ROWS, ["ab" * 16, None, "xyz"], strict=True)))
    items = list(links_in(write(tmp_path, {"a.jsonl": rows}) / "a.jsonl").good.values())
    checked, unchecked, bad = add_expected_hashes(items, "MD5")
    assert checked.fingerprint.endswith(":" + "ab" * 16) and unchecked.fingerprint.count(":") == 1
    assert "no MD5 or SHA" in bad.problem.detail
    with pytest.raises(UsageError, match="did you mean 'md5'"):
        list(add_expected_hashes(items, "md55"))
