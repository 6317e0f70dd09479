import io
import tracemalloc

import pytest

from packline.core.errors import UsageError
from packline.core.text import open_text
from packline.sources.lines import TextFile

ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_every_encoding_and_line_ending_reads_the_same(tmp_path, encoding, ending):
    text = "name: 猫 é 🐈\n" * 9000
    (tmp_path / "a").write_bytes(text.replace("\n", ending).encode(encoding))
    with open_text((tmp_path / "a").open("rb"), "a") as file:
        assert file.read() == text


@pytest.mark.parametrize("fault", [b"caf\xe9\r\n", "猫".encode()[:2]])
def test_bytes_that_are_not_text_name_their_file_and_the_setting(tmp_path, fault):
    (tmp_path / "a.yaml").write_bytes(b"a\r\n" * 50_000 + fault)
    with (
        pytest.raises(UsageError, match=r"a\.yaml is not UTF-8 text.*source\.encoding"),
        open_text((tmp_path / "a.yaml").open("rb"), "a.yaml") as file,
    ):
        file.read()


def test_a_given_encoding_is_used():
    with open_text(io.BytesIO("猫".encode("gbk")), "a", "gbk") as file:
        assert file.read() == "猫"


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_lines_are_found_again_at_their_places(encoding):
    written = ["one 猫🐈" * 50 + "\r\n", "x" * ((1 << 22) - 1) + "\r\n", "y" * (5 << 20) + "\n", "last"]
    data = "".join(written).encode(encoding)
    found = list(TextFile(lambda: io.BytesIO(data), "a", None, 1 << 30).lines())
    assert [(line.number, line.text) for line in found] == [
        (number, text.strip() + "\n") for number, text in enumerate(written, 1)
    ]
    mark = "".encode(encoding)
    again = [(mark + data[line.span.start : line.span.stop]).decode(encoding) for line in found]
    assert list(map(str.strip, again)) == list(map(str.strip, written))


def test_a_line_over_the_limit_is_never_held(tmp_path):
    with (tmp_path / "a").open("wb") as file:
        file.write(b"xxxx")
        file.seek(100 << 20)
        file.write(b"\nnext\n")
    tracemalloc.start()
    found = [line.text for line in TextFile(lambda: (tmp_path / "a").open("rb"), "a", None, 90 << 20).lines()]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found == [None, "next\n"]
    assert peak < 30 << 20
