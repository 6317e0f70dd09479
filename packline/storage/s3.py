"""S3, and the servers that speak its protocol."""

import itertools
import os
import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Any

from packline.core.errors import PacklineError
from packline.core.threads import thread_for_each, thread_map
from packline.storage.backend import PART_BYTES, Denied, Object, Version, changed_error, split_range
from packline.storage.retries import retry
from packline.storage.s3_client import Refused, bucket_and_key, content_md5, request, translate_refusal

_MOST_PARTS = 10_000
_PARTS_AT_ONCE = 8
_MOST_DELETES = 1000
# A copy's bytes never come here, so its parts can be larger.
_COPY_PART_BYTES = 8 * PART_BYTES


def _on_object(url: str, operation: str, **parameters: Any) -> dict[str, Any]:
    return request(url, operation, Key=bucket_and_key(url)[1], **parameters)


def _body(data: bytes) -> dict[str, Any]:
    return {"Body": data, "ContentMD5": content_md5(data)}


def _etag(answer: dict[str, Any]) -> str:
    return str(answer.get("ETag", "")).removeprefix("W/").strip('"')


def _byte_range(span: range) -> str:
    return f"bytes={span.start}-{span.stop - 1}"


def _list_objects(url: str, start: str = "", **parameters: Any) -> Iterator[Object]:
    key = bucket_and_key(url)[1]
    prefix = f"{key}/" if key else ""
    while True:
        page = request(url, "list_objects_v2", Prefix=prefix + start, **parameters)
        for entry in page.get("Contents", ()):
            yield Object(entry["Key"][len(prefix) :], entry["Size"], _etag(entry))
        for folder in page.get("CommonPrefixes", ()):
            yield Object(folder["Prefix"][len(prefix) :], 0, "")
        if not page.get("IsTruncated"):
            return
        parameters["ContinuationToken"] = page["NextContinuationToken"]


class S3:
    def __init__(self) -> None:
        # The ways to write an ETag in a condition that the server has not yet refused, best first.
        self._etag_forms = ['"{}"', "{}"]

    def stat(self, url: str) -> Object | None:
        if not (key := bucket_and_key(url)[1]):
            return None
        try:
            answer = _on_object(url, "head_object")
        except FileNotFoundError:
            return None
        except Denied:
            # S3 says the same of an object that is forbidden and of one that is absent. A listing may tell.
            with suppress(Denied):
                for entry in request(url, "list_objects_v2", Prefix=key, MaxKeys=1).get("Contents", ()):
                    if entry["Key"] == key:
                        return Object("", entry["Size"], _etag(entry))
            return None
        return Object("", answer["ContentLength"], _etag(answer))

    def under(self, url: str) -> Iterator[Object]:
        # The marker of the folder itself has an empty name.
        return (one if one.name else Object("/", 0, "") for one in _list_objects(url))

    def level(self, url: str, start: str = "") -> Iterator[Object]:
        return (one for one in _list_objects(url, start, Delimiter="/") if one.name.strip("/"))

    def holds_anything(self, url: str) -> bool:
        return next(_list_objects(url, MaxKeys=1), None) is not None

    def read_within(self, url: str, max_bytes: int) -> bytes | None:
        data: bytes | None = _on_object(url, "get_object", max_bytes=max_bytes)["Body"]
        return data

    def read(self, url: str, span: range | None = None, etag: str | None = None) -> bytes:
        if span is not None and not span:
            return b""
        parameters = {"Range": _byte_range(span)} if span else {}
        try:
            answer = _on_object(url, "get_object", **parameters)
        except EOFError:
            if etag:
                raise changed_error(url) from None
            return b""
        # Compared here, because servers disagree about If-Match.
        if etag and _etag(answer) not in ("", etag):
            raise changed_error(url)
        return bytes(answer["Body"])

    def write(self, url: str, data: bytes) -> None:
        _on_object(url, "put_object", **_body(data))

    def upload(self, path: Path, url: str) -> None:
        size = path.stat().st_size
        if size <= PART_BYTES:
            self.write(url, path.read_bytes())
            return
        with path.open("rb") as file:

            def send(span: range, part: dict[str, Any]) -> str:
                data = os.pread(file.fileno(), len(span), span.start)
                return str(_on_object(url, "upload_part", **part, **_body(data))["ETag"])

            _in_parts(url, size, PART_BYTES, send)

    def copy(self, source: str, target: str, size: int) -> None:
        origin = dict(zip(("Bucket", "Key"), bucket_and_key(source), strict=True))
        if size <= _COPY_PART_BYTES:
            _on_object(target, "copy_object", CopySource=origin)
            return

        def send(span: range, part: dict[str, Any]) -> str:
            piece = {"CopySource": origin, "CopySourceRange": _byte_range(span)}
            return str(_on_object(target, "upload_part_copy", **part, **piece)["CopyPartResult"]["ETag"])

        _in_parts(target, size, _COPY_PART_BYTES, send)

    def remove(self, urls: Iterable[str]) -> None:
        left = iter(urls)
        while batch := list(itertools.islice(left, _MOST_DELETES)):
            _remove_batch(batch)

    def version(self, url: str) -> Version | None:
        try:
            answer = _on_object(url, "get_object")
        except FileNotFoundError:
            return None
        age = 0.0
        with suppress(KeyError, ValueError, TypeError):
            now = parsedate_to_datetime(answer["ResponseMetadata"]["HTTPHeaders"]["date"])
            # Both times are cut to whole seconds.
            age = max(0.0, (now - answer["LastModified"]).total_seconds() - 1)
        return Version(answer["Body"], _etag(answer), age)

    def write_if(self, url: str, data: bytes, etag: str | None) -> str | None:
        answer = self._if_at(url, etag, "put_object", **_body(data))
        return None if answer is None else _etag(answer)

    def remove_if(self, url: str, etag: str) -> None:
        self._if_at(url, etag, "delete_object")

    def enforces_conditions(self, url: str, data: bytes) -> bool:
        if not self._etag_forms:
            return False
        try:
            _on_object(url, "put_object", IfNoneMatch="*", **_body(data))
        except Refused as refused:
            return refused.is_condition
        return False

    def _if_at(self, url: str, etag: str | None, operation: str, **parameters: Any) -> dict[str, Any] | None:
        """Send the request only while the object is at that version, in the best way that the server takes."""

        def holds() -> bool:
            present = self.version(url)
            return (present.etag if present else None) == etag

        # Looking first is all the protection there is where conditions are refused or ignored.
        if not holds():
            return None
        while self._etag_forms:
            condition = {"IfMatch": self._etag_forms[0].format(etag)} if etag else {"IfNoneMatch": "*"}
            try:
                return _on_object(url, operation, **condition, **parameters)
            except (Refused, FileNotFoundError):
                if not holds():
                    return None
            # The condition was true, so it is its form that was refused.
            del self._etag_forms[0]
        return _on_object(url, operation, **parameters)


def _remove_batch(urls: list[str]) -> None:
    keys = [{"Key": bucket_and_key(url)[1]} for url in urls]

    def attempt() -> None:
        # The request as a whole succeeds even when some of its keys fail.
        for failure in request(urls[0], "delete_objects", Delete={"Objects": keys, "Quiet": True}).get(
            "Errors", ()
        ):
            if failure["Code"] != "NoSuchKey":
                raise translate_refusal(
                    f"s3://{bucket_and_key(urls[0])[0]}/{failure['Key']}", failure["Code"], 0
                )

    try:
        retry(urls[0], attempt)
    except Refused:
        # Not every server deletes in batches.
        thread_for_each(_remove_one, urls)


def _remove_one(url: str) -> None:
    with suppress(FileNotFoundError):
        _on_object(url, "delete_object")


def _in_parts(url: str, size: int, part_bytes: int, send: Callable[[range, dict[str, Any]], str]) -> None:
    """`send` delivers one part and returns its ETag. The object appears whole or not at all."""
    mark = {"upload": secrets.token_hex(8)}
    upload = {"UploadId": _on_object(url, "create_multipart_upload", Metadata=mark)["UploadId"]}

    def deliver(numbered: tuple[int, range]) -> dict[str, Any]:
        number, span = numbered
        return {"PartNumber": number, "ETag": send(span, {**upload, "PartNumber": number})}

    try:
        pieces = split_range(size, max(part_bytes, -(-size // _MOST_PARTS)))
        parts = list(thread_map(deliver, enumerate(pieces, 1), _PARTS_AT_ONCE))
        try:
            _on_object(url, "complete_multipart_upload", **upload, MultipartUpload={"Parts": parts})
        except FileNotFoundError:
            # The upload is unknown to a second try if the first went through and its answer was lost.
            if _on_object(url, "head_object")["Metadata"] != mark:
                raise
    except BaseException:
        with suppress(PacklineError, FileNotFoundError):
            _on_object(url, "abort_multipart_upload", **upload)
        raise
