"""Parse XML within limits. Tags are in lower case, and each element has the number of its line."""

from collections.abc import Iterable, Iterator
from typing import Any
from xml.etree.ElementTree import Element, ParseError, TreeBuilder

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser

from packline.core.errors import Reason, Rejected

LINE = "packline:line"
_MOST_DEPTH, _LONGEST_CHILD = 100, 16 << 20


class _Builder(TreeBuilder):
    """Hands out each child of the root once it is complete, and does not keep it."""

    expat: Any

    def __init__(self) -> None:
        super().__init__()
        self.complete: list[Element] = []
        self._open: list[Element] = []

    def start(self, tag: Any, attrs: Any) -> Element:
        if len(self._open) == _MOST_DEPTH:
            raise RecursionError
        lines = {LINE: str(self.expat.CurrentLineNumber)}
        self._open.append(element := super().start(tag.rpartition("}")[2].lower(), attrs | lines))
        if len(self._open) == 1:
            self.complete.append(Element(element.tag))
        return element

    def end(self, tag: Any) -> Element:
        element = super().end(self._open.pop().tag)
        if len(self._open) == 1:
            self._open[0].clear()
            self.complete.append(element)
        return element


def stream_xml(pieces: Iterable[bytes | str], path: str) -> Iterator[Element]:
    """Yield the root, empty, and then each of its children. Raises Rejected."""
    parser: Any = DefusedXMLParser(target=(builder := _Builder()))
    builder.expat, length = parser.parser, 0
    try:
        for number, piece in enumerate(pieces):
            parser.feed(piece if number else piece.lstrip())
            if (length := 0 if builder.complete else length + len(piece)) > _LONGEST_CHILD:
                raise Rejected(Reason.TOO_LARGE, f"{path} has an element of over {_LONGEST_CHILD:,} bytes")
            yield from builder.complete
            builder.complete.clear()
        parser.close()
        yield from builder.complete
    except (DefusedXmlException, RecursionError) as error:
        fault = (
            f"is nested over {_MOST_DEPTH} deep" if type(error) is RecursionError else "declares an entity"
        )
        raise Rejected(
            Reason.MALFORMED, f"line {builder.expat.CurrentLineNumber} of {path} {fault}"
        ) from None
    except (ParseError, LookupError, ValueError) as error:
        fault = f"{path} is cut off, is not XML, or needs source.encoding ({error})"
        raise (error if isinstance(error, Rejected) else Rejected(Reason.MALFORMED, fault)) from None


def parse_xml(data: bytes | str, path: str) -> Element:
    root, *children = stream_xml([data], path)
    root.extend(children)
    return root
