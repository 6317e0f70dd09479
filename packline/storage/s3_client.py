"""Send one request to S3, and sort out its failures.

This uses botocore, which s3fs brings, because s3fs itself gathers whole listings in memory and caches them.
No message quotes the server's or botocore's own words: they can hold a key.
"""

import base64
import errno
import hashlib
import logging
import math
import os
import threading
import time
from contextlib import closing, suppress
from typing import Any

from packline.core.errors import UsageError, import_extra
from packline.storage.backend import Denied
from packline.storage.retries import RetryableError, retry

faults = import_extra("botocore.exceptions", "s3")
UNSIGNED = import_extra("botocore", "s3").UNSIGNED

_CHECK_SECONDS = 4
_RETRYABLE = {
    "BadDigest",
    "ConditionalRequestConflict",
    "IncompleteBody",
    "InternalError",
    "OperationAborted",
    "RequestTimeout",
    "SlowDown",
    "Throttling",
    "ThrottlingException",
}
_BAD_CREDENTIALS = {
    "ExpiredToken",
    "InvalidAccessKeyId",
    "InvalidToken",
    "SignatureDoesNotMatch",
    "TokenRefreshRequired",
}
_SET_CREDENTIALS = "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"


class Refused(UsageError):
    """The server does not take this request as it is, though it may take another form of it."""

    # The request named a version, and the object is at another.
    is_condition = False


def content_md5(data: bytes) -> str:
    return base64.b64encode(hashlib.md5(data, usedforsecurity=False).digest()).decode()


def bucket_and_key(url: str) -> tuple[str, str]:
    bucket, _, key = url.partition("://")[2].partition("/")
    return bucket, key


def request(url: str, operation: str, max_bytes: float = math.inf, **parameters: Any) -> dict[str, Any]:
    """The answer, with its whole body as bytes, or None if it is too large. `url` gives the bucket."""

    def attempt() -> dict[str, Any]:
        try:
            client = _clients.current(url)
            answer: dict[str, Any] = getattr(client, operation)(Bucket=bucket_and_key(url)[0], **parameters)
            if "Body" in answer:
                with closing(answer["Body"]) as body:
                    answer["Body"] = body.read() if answer.get("ContentLength", 0) <= max_bytes else None
            return answer
        except faults.ClientError as error:
            status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
            problem = translate_refusal(
                url, error.response.get("Error", {}).get("Code") or str(status), status
            )
            if isinstance(problem, Denied) and client.meta.config.signature_version is UNSIGNED:
                problem = _not_public(url, operation)
            raise problem from None
        except Exception as error:
            if (sorted_out := _translate_error(url, error)) is None:
                raise
            raise sorted_out from None

    return retry(url, attempt)


def translate_refusal(url: str, code: str, status: int) -> Exception:
    if code in _RETRYABLE or status in (408, 429) or (status >= 500 and status != 501):
        return RetryableError(code)
    if code == "NoSuchBucket":
        return UsageError(f"There is no bucket {bucket_and_key(url)[0]}: check its name, or create it.")
    if status == 404:
        return FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), url)
    if status == 416:
        return EOFError()
    if code in _BAD_CREDENTIALS:
        _clients.forget()
        return UsageError(f"The AWS credentials were refused for {url} ({code}): renew or correct them.")
    if code == "RequestTimeTooSkewed":
        return UsageError(f"{url} was refused because this machine's clock is wrong: set it.")
    if code == "InvalidObjectState":
        return Denied(f"{url} is archived: restore it first.")
    if status == 403 or code == "AccessDenied":
        return Denied(
            f"Access to {url} is denied: check the AWS credentials and the bucket's policy. "
            "To pay for a requester-pays bucket, set AWS_REQUEST_PAYER=requester."
        )
    advice = (
        "this server lacks that part of S3" if status == 501 else "check the URL, the region and the endpoint"
    )
    refused = Refused(f"The request for {url} was refused ({code}): {advice}.")
    refused.is_condition = status == 412
    return refused


def _not_public(url: str, operation: str) -> UsageError:
    _clients.forget()
    # Only a look may be shrugged off. A worker that lacks credentials must not blame the images.
    kind = Denied if operation in ("head_object", "list_objects_v2") else UsageError
    return kind(f"There are no AWS credentials, and {url} is not open to the public: {_SET_CREDENTIALS}.")


def _translate_error(url: str, error: Exception) -> Exception | None:
    from botocore.parsers import ResponseParserError
    from urllib3.exceptions import HTTPError

    kind = type(error).__name__
    broken = (faults.ConnectionError, faults.HTTPClientError, faults.IncompleteReadError)
    if isinstance(error, (*broken, ResponseParserError, HTTPError, ConnectionError, TimeoutError)):
        return RetryableError(kind)
    if isinstance(error, faults.ParamValidationError):
        return UsageError(f"{url} is not a valid S3 URL: write it as s3://bucket/folder.")
    if not isinstance(error, faults.BotoCoreError):
        return None
    # A process that lives on must see settings files that are put right.
    _clients.forget()
    if isinstance(error, (faults.NoCredentialsError, faults.PartialCredentialsError)):
        return UsageError(f"There are no AWS credentials for {url}: {_SET_CREDENTIALS}.")
    return UsageError(
        f"The AWS settings cannot be used for {url} ({kind}): correct them, or {_SET_CREDENTIALS}."
    )


class _Clients:
    """One client for the process, made anew when the AWS variables change."""

    def __init__(self) -> None:
        self.start_afresh()

    def start_afresh(self) -> None:
        self._lock = threading.Lock()
        self.forget()

    def forget(self) -> None:
        self._made: tuple[dict[str, str], Any] | None = None
        self._silence: tuple[dict[str, str], float, str] | None = None

    def current(self, url: str) -> Any:
        settings = {name: os.environ[name] for name in os.environ if name.startswith("AWS_")}
        asked = time.monotonic()
        with self._lock:
            if (made := self._made) and made[0] == settings:
                return made[1]
            # Threads that queued behind a failed attempt share its outcome, and do not each wait as long.
            if (silence := self._silence) and silence[0] == settings and silence[1] > asked:
                raise UsageError(silence[2])
            try:
                client = _connect(url)
            except UsageError as error:
                self._silence = settings, time.monotonic(), str(error)
                raise
            self._made = settings, client
            return client


def _connect(url: str) -> Any:
    from botocore.config import Config
    from botocore.session import Session

    # At DEBUG it logs each request's headers, and a session token is one of them.
    if (logger := logging.getLogger("botocore")).level == logging.NOTSET:
        logger.setLevel(max(logging.INFO, logger.getEffectiveLevel()))
    session = Session()
    # botocore knows only AWS_DEFAULT_REGION. AWS's other tools put this one first.
    if region := os.environ.get("AWS_REGION"):
        session.set_config_variable("region", region)
    session.register("before-sign.s3.DeleteObjects", _add_md5)
    if os.environ.get("AWS_REQUEST_PAYER", "").lower() == "requester":
        session.register("before-sign.s3", _accept_charges)
    signing = {} if session.get_credentials() else {"signature_version": UNSIGNED}

    def client(connect_seconds: float, read_seconds: float) -> Any:
        config = Config(
            connect_timeout=connect_seconds,
            read_timeout=read_seconds,
            max_pool_connections=64,
            retries={"total_max_attempts": 1, "mode": "standard"},
            # Many S3 look-alikes lack the newer checksums. Uploads carry an MD5, which all of them check.
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
            **signing,
        )
        try:
            return session.create_client("s3", config=config)
        except ValueError:
            raise UsageError(
                "The S3 endpoint or region is not valid: check AWS_ENDPOINT_URL (as https://host:port) and AWS_REGION."
            ) from None

    _check_endpoint(client(_CHECK_SECONDS, _CHECK_SECONDS), url)
    return client(10, 60)


def _add_md5(request: Any, **_: Any) -> None:
    """botocore sends a CRC instead, which older servers do not know."""
    request.headers["Content-MD5"] = content_md5(request.body)


def _accept_charges(request: Any, **_: Any) -> None:
    request.headers["x-amz-request-payer"] = "requester"


def _check_endpoint(client: Any, url: str) -> None:
    """Any answer shows that the endpoint is right. From then on, silence is a passing fault."""
    deadline = time.monotonic() + 1.5 * _CHECK_SECONDS
    for pause in (0.2, 0.6, 0):
        try:
            with suppress(faults.ClientError):
                client.head_bucket(Bucket=bucket_and_key(url)[0])
            return
        except (faults.ConnectionError, faults.ReadTimeoutError) as error:
            kind = type(error).__name__
        if time.monotonic() > deadline:
            break
        time.sleep(pause)
    raise UsageError(
        f"The S3 endpoint for {url} does not answer ({kind}): check AWS_ENDPOINT_URL and the network."
    )


_clients = _Clients()
# A child must share neither its parent's connections nor a lock that some other thread held.
os.register_at_fork(after_in_child=_clients.start_afresh)
