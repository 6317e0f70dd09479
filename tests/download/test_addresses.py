"""The rule for addresses, as a function. Nothing here opens a connection."""

import asyncio

import pytest
from yarl import URL

from packline.core.links import Cause, hide_credentials
from packline.download.addresses import PublicResolver, is_public, parse_url
from packline.download.errors import Unavailable

PUBLIC = "93.184.216.34"
PRIVATE = """127.0.0.1 127.8.8.8 10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 0.0.0.0 224.0.0.1 240.0.0.1
    255.255.255.255 ::1 :: fe80::1 fe80::1%eth0 fc00::1 fec0::1 ff02::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::a00:1
    2002:a00:1:: 2001:0:a00:1::1"""


class StandIn:
    def __init__(self, *answers):
        self.answers = list(answers)

    async def resolve(self, host, port, family):
        return [{"host": address} for address in self.answers.pop(0)]


def cause_of(call, *arguments):
    try:
        asyncio.run(found) if asyncio.iscoroutine(found := call(*arguments)) else None
    except Unavailable as error:
        return error.failure.cause
    return None


def test_only_public_addresses_pass():
    assert list(filter(is_public, PRIVATE.split())) == []
    assert all(map(is_public, [PUBLIC, "2606:2800:220:1::1", f"::ffff:{PUBLIC}", f"64:ff9b::{PUBLIC}"]))


def test_each_dns_answer_is_checked():
    resolver = PublicResolver(StandIn([PUBLIC], ["10.0.0.1"], [PUBLIC, "::1"], ["10.0.0.1"]), ["own.test"])
    causes = [cause_of(resolver.resolve, host) for host in ("a.test", "a.test", "a.test", "own.test")]
    assert causes == [None, Cause.PRIVATE_ADDRESS, Cause.PRIVATE_ADDRESS, None]


@pytest.mark.parametrize(
    ("host", "cause"),
    [
        (PUBLIC, None),
        ("10.0.0.2", None),
        ("10.0.0.1", Cause.PRIVATE_ADDRESS),
        ("[::ffff:10.0.0.1]", Cause.PRIVATE_ADDRESS),
        ("167772161", Cause.INVALID_URL),
        ("012.0.0.1", Cause.INVALID_URL),
        ("10.1", Cause.INVALID_URL),
    ],
)
def test_a_host_written_as_a_number_is_checked(host, cause):
    assert cause_of(PublicResolver(StandIn(), ["10.0.0.2"]).check_literal, URL(f"http://{host}/a")) == cause


@pytest.mark.parametrize(
    "text", ["file:///a.jpg", "ftp://a.test/a", "data:,", "http://", "http://a:x/", "http://["]
)
def test_only_http_and_https(text):
    assert cause_of(parse_url, text) == cause_of(parse_url, text, URL("https://b.test/")) == Cause.INVALID_URL


@pytest.mark.parametrize(
    "url",
    [
        "https://me:SECRET@a.test/1.jpg",
        "https://SECRET@a.test/1.jpg",
        "https://me:a/SECRET#@a.test/1.jpg",
        "https://me:a@SECRET@a.test/1.jpg",
        "ftp://me:SECRET@a.test/1.jpg",
        "me:SECRET@a.test/1.jpg",
        "https://a.test/1.jpg?w=1&access_token=SECRET",
        "https://a.test/1.jpg?X-Amz-Credential=SECRET&X-Amz-Signature=SECRET",
        "https://a.test/1.jpg?password=SECRET",
    ],
)
def test_credentials_are_hidden(url):
    shown = hide_credentials(url)
    assert "SECRET" not in shown and "a.test/1.jpg" in shown
    assert hide_credentials(shown) == shown


def test_what_names_a_picture_is_not_hidden():
    for url in (
        "https://a.test/logo@2x.png",
        "http://a.test:80/@me/1.jpg?id=7&to=a@b.c",
        "http://[::1]:80/a@2x",
    ):
        assert hide_credentials(url) == url
    assert hide_credentials("https://a.test/?key=1") != hide_credentials("https://a.test/?key=2")
