import pytest

from packline.core.errors import UsageError
from packline.sources.detection import detect_kind
from tests.support.sources import JPEG, json_lines, listed, write

CLEAN = 'file_name,label,score,code,caption,split\nsub/a.jpg,0,0.5,007,"One\n""猫""",train\nb.jpg,-1,2,12,42,val\n'
SAVED = {
    "clean": CLEAN.encode(),
    "bom and crlf": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "decimal commas": CLEAN.replace(",", ";").replace("0.5", "0,5").encode(),
    "title and empty rows": f"Image\n\n{CLEAN},,,,,\n\n".encode(),
    "other case": CLEAN.replace("file_name,label", "File Name,LABEL").encode(),
    "spaces": CLEAN.replace(",", ", ").encode(),
    "backslashes": CLEAN.replace("/", "\\").encode(),
}


@pytest.fixture
def table(tmp_path):
    write(tmp_path, {"sub/a.jpg": JPEG, "b.jpg": JPEG + b"b"})

    def make(content, name="t.csv", **settings):
        path = write(tmp_path, {name: content}) / name
        return listed(detect_kind(path), path, **settings)

    return make


@pytest.mark.parametrize("form", SAVED)
def test_a_table_reads_the_same_however_it_is_saved(table, form):
    found = table(SAVED[form])
    assert repr(found.fields) == repr(
        {
            "sub/a.jpg": {
                "label": 0,
                "score": 0.5,
                "code": "007",
                "caption": 'One\n"猫"',
                "captions": ['One\n"猫"'],
                "class": "0",
            },
            "b.jpg": {"label": -1, "score": 2.0, "code": "12", "caption": "42", "captions": ["42"]},
        }
    )
    assert [item.split for item in found.good.values()] == ["train", "valid"]
    assert (found.bad, found.notices, found.read("b.jpg")) == ({}, "", JPEG + b"b")


def test_a_folder_with_metadata_is_a_table(tmp_path):
    rows = json_lines({"file_name": "e\u0301.jpg", "text": ["x", "y"], "box": {"w": 1}}, [1], {"text": "z"})
    write(tmp_path, {"metadata.jsonl": rows, "é.jpg": JPEG, "unlisted.jpg": JPEG})
    found = listed(detect_kind(tmp_path), tmp_path)
    assert list(found.fields.values()) == [{"text": ["x", "y"], "box": {"w": 1}, "captions": ["x", "y"]}]
    assert (list(found.bad), found.ignored) == (["metadata.jsonl:2", "metadata.jsonl:3"], 1)


def test_id_and_image_columns_do_not_clobber_the_record(table):
    found = table("id,image,photo\n007,front,b.jpg\n8,back,sub/a.jpg\n", column="Photo")
    assert found.fields == {
        "007": {"source_image": "front", "file_name": "b.jpg"},
        "8": {"source_image": "back", "file_name": "sub/a.jpg"},
    }


def test_bad_rows_are_rejected_by_line_and_take_no_others_with_them(table):
    found = table(
        'path,caption,split\nx.jpg,"open,train\nb.jpg,ok,test\ngone.jpg,a,train\nsub/a.jpg,a,\ny.jpg,cu'
    )
    assert list(found.good) == ["b.jpg"]
    assert found.bad == {
        "t.csv:2": "malformed: line 2 of t.csv has a quote that is not closed or doubled",
        "gone.jpg": "missing: there is no file gone.jpg (line 4 of t.csv)",
        "sub/a.jpg": "malformed: line 5 of t.csv has no split in Latin letters or digits",
        "t.csv:6": "malformed: line 6 of t.csv has 2 cells where the header has 3",
    }


def test_loose_quotes_in_a_tsv_are_text(table):
    found = table('path\ttext\nb.jpg\t"Stop" sign\nsub/a.jpg\t"open\n', "t.tsv")
    assert [fields["text"] for fields in found.fields.values()] == ['"Stop" sign', '"open']


def test_gaps_leave_numbers_alone_and_doubts_are_told(table):
    found = table("path;gap;dirty;comma\nb.jpg;1;1;1,234\nb.jpg;NaN;2;2\nsub/a.jpg;;about 3;3\n")
    assert found.findings[-3].fields == {"gap": 1, "dirty": "1", "comma": "1,234"}
    assert "gap" not in found.fields["sub/a.jpg"]
    assert "line 4 has 'about 3'" in found.notices
    assert "decimals or thousands" in found.notices


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("a,b\n1,2\n", r"set source\.column"),
        ("path,a,a\nb.jpg,1,2\n", "two columns named 'a'"),
        (b"path,a\nb.jpg,caf\xe9\n", r"Line 2 of t\.csv is not UTF-8"),
        (b"path,caption\nb.jpg,padded with one zero\0\n", r"Line 2 of t\.csv is not UTF-8"),
    ],
)
def test_an_unclear_table_names_the_cause(table, content, cause):
    with pytest.raises(UsageError, match=cause):
        table(content)
