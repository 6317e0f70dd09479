"""Text to words, by BERT's rules as Chinese-CLIP applies them.

The `tokenizers` library has rules of its own: it drops private-use characters, lacks a block of ideographs,
and goes by older Unicode tables. A model must get the tokens that it was trained on.
"""

import functools
import re
import string
import unicodedata

_PLAIN_QUOTES = str.maketrans("“”", '""')
_IDEOGRAPH = re.compile(
    "[\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0002a6df\U0002a700-\U0002ceaf\U0002f800-\U0002fa1f]"
)
# JSON can hold half a surrogate pair, which the library refuses. This is in no vocabulary either.
_UNKNOWN_LETTER = "\U0010ffff"


def clean_text(text: str) -> str:
    """Lower the case and straighten double quotes: the Chinese vocabulary has no capitals or curly quotes."""
    return text.lower().translate(_PLAIN_QUOTES)


def split_words(text: str) -> list[str]:
    """Split into lower-case words without accents. Each ideograph and each punctuation mark is a word."""
    return "".join(map(_normalize_letter, unicodedata.normalize("NFD", text.lower()))).split()


@functools.lru_cache(1 << 16)
def _normalize_letter(letter: str) -> str:
    category = unicodedata.category(letter)
    if letter in "\t\n\r":
        return " "
    if category in ("Cc", "Cf", "Mn") or letter == "\ufffd":
        return ""
    if category[0] == "P" or letter in string.punctuation or _IDEOGRAPH.match(letter):
        return f" {letter} "
    return _UNKNOWN_LETTER if category == "Cs" else letter
