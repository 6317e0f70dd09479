import io
import tracemalloc

import pytest

from packline.core.errors import UsageError
from packline.core.text import open_text
from packline.sources.tsv.spans import lines, read_span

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
    # The long line's CRLF falls between two of the pieces that are read.
    written = ["one 猫🐈" * 50 + "\r\n", "x" * ((1 << 22) - 1) + "\r\n", "y" * (5 << 20) + "\n", "last"]
    file = io.BytesIO("".join(written).encode(encoding))
    found = list(lines(file, 1 << 30))
    assert [(line.number, line.data.decode().strip()) for line in found] == [
        (number, text.strip()) for number, text in enumerate(written, 1)
    ]
    assert all(read_span(file, line.offset, line.length) == line.data for line in found)


def test_a_line_over_the_limit_is_never_held(tmp_path):
    with (tmp_path / "a").open("w+b") as file:
        file.write(b"x" * 2000)
        file.seek(100 << 20)
        file.write(b"\nnext\n")
        tracemalloc.start()
        found = [line.data for line in lines(file, 90 << 20)]
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert found == [None, b"next\n"]
    assert peak < 30 << 20
