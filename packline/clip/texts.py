"""The texts of a JSON Lines file, tokenized."""

import codecs
import io
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from packline.clip.tokens import TextEncoder, Tokenizer, Tokens
from packline.core.errors import DataError, UsageError

_MAX_LINE = 1 << 30


class Texts:
    """`(text id, int64 tokens)` for each line, in the file's order. Ids stay as the file has them."""

    def __init__(self, jsonl: str | os.PathLike[str], tokenizer: Tokenizer, context_length: int = 24) -> None:
        path = Path(jsonl).expanduser()
        try:
            self.texts = list(_read_texts(path))
        except OSError as error:
            raise UsageError(f"{path} cannot be read ({error.strerror}).") from None
        except UnicodeError:
            raise DataError(f"{path} is neither UTF-8 nor UTF-16: save it as UTF-8.") from None
        self._encoder = TextEncoder(tokenizer, context_length)

    def __len__(self) -> int:
        return len(self.texts)

    def __getitem__(self, index: int) -> tuple[Any, Tokens]:
        text_id, text = self.texts[index]
        return text_id, self._encoder(text)


def _read_texts(path: Path) -> Iterator[tuple[Any, Any]]:
    with path.open("rb") as file:
        wide = file.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        lines = io.TextIOWrapper(file, "utf-16" if wide else "utf-8-sig")
        for number, line in enumerate(iter(lambda: lines.readline(_MAX_LINE), ""), start=1):
            if not line.strip():
                continue
            try:
                entry = json.loads(line)
            except (ValueError, RecursionError):
                raise DataError(f"Line {number} of {path} is truncated or is not JSON.") from None
            if not isinstance(entry, dict) or not {"text_id", "text"} <= entry.keys():
                raise DataError(f"Line {number} of {path} needs the keys text_id and text.")
            yield entry["text_id"], entry["text"]
