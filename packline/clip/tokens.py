"""Text to a fixed-length row of BERT token ids."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from packline.clip.words import clean_text, split_words
from packline.core.arguments import require_at_least
from packline.core.errors import DataError, UsageError, import_extra

Tokens = NDArray[np.int64]
Tokenizer = str | os.PathLike[str] | Callable[..., Any]

_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
_MAX_WORD_LETTERS = 200  # Chinese-CLIP's limit; the library's own is 100.


class TextEncoder:
    """Turns a text into a row of token ids. It pickles if a callable `tokenizer` does."""

    def __init__(self, tokenizer: Tokenizer, context_length: int) -> None:
        self.length = require_at_least(2, "context_length", context_length)
        self._tokenizer = tokenizer if callable(tokenizer) else _WordPieceTokenizer(_find_vocab(tokenizer))

    def __call__(self, text: object) -> Tokens:
        rows = self._tokenizer([clean_text(str(text))], context_length=self.length)
        if np.shape(rows) != (1, self.length):
            raise UsageError(f"The tokenizer must return one row of {self.length} token ids for each text.")
        return np.asarray(rows[0]).astype(np.int64)


class _WordPieceTokenizer:
    def __init__(self, vocab_file: Path) -> None:
        try:
            # Not splitlines: the Chinese vocabulary has a token that Python counts as a line break.
            lines = vocab_file.read_text("utf-8-sig").removesuffix("\n").split("\n")
        except (OSError, UnicodeDecodeError) as error:
            raise UsageError(f"{vocab_file} cannot be read as a UTF-8 vocab.txt ({error}).") from None
        vocab = {line.strip(" \t"): number for number, line in enumerate(lines)}
        for token in ("[CLS]", "[SEP]", "[UNK]"):
            if token not in vocab:
                raise DataError(f"{vocab_file} has no line {token}: give a BERT vocab.txt.")
        self._cls, self._sep = vocab["[CLS]"], vocab["[SEP]"]
        library = import_extra("tokenizers", "clip")
        model = library.models.WordPiece(vocab, unk_token="[UNK]", max_input_chars_per_word=_MAX_WORD_LETTERS)
        bert = library.Tokenizer(model)
        bert.pre_tokenizer = library.pre_tokenizers.WhitespaceSplit()
        self._bert = bert.compile() if hasattr(bert, "compile") else bert  # tokenizers 1.0 needs it

    def __call__(self, texts: list[str], context_length: int) -> Tokens:
        rows = np.zeros((len(texts), context_length), np.int64)
        for row, text in zip(rows, texts, strict=True):
            pieces = self._bert.encode(" ".join(split_words(text))).ids[: context_length - 2]
            row[: len(pieces) + 2] = [self._cls, *pieces, self._sep]
        return rows


def _find_vocab(tokenizer: object) -> Path:
    if not isinstance(tokenizer, str | os.PathLike):
        raise UsageError("tokenizer is the path of a vocab.txt, a Hugging Face name, or a callable.")
    path = Path(tokenizer).expanduser()
    if path.exists():
        return path / "vocab.txt" if path.is_dir() else path
    if not isinstance(tokenizer, str) or path.suffix == ".txt" or not _HUB_NAME.fullmatch(tokenizer):
        raise UsageError(f"There is no vocabulary file {path}.")
    hub = import_extra("huggingface_hub", "clip")
    try:
        return Path(hub.hf_hub_download(tokenizer, "vocab.txt"))
    except Exception as error:  # Its errors, and its HTTP client's, share no base class.
        raise UsageError(
            f"The vocab.txt of {tokenizer} could not be fetched from Hugging Face ({type(error).__name__}): "
            "check the name and the network, or pass the file's path."
        ) from error
