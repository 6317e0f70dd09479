"""The downloader against real servers on loopback."""

import base64
import gzip
import hashlib
import itertools
import ssl
import threading
import time
from contextlib import ExitStack
from email.utils import formatdate

import pytest
import trustme

from packline.core.links import Cause, Failure
from packline.core.recipe.download import DownloadSettings
from packline.download.connections import ConnectionLimit
from packline.download.downloader import download_all
from packline.download.errors import parse_retry_after
from packline.download.hashes import parse_hash
from packline.download.opt_outs import find_opt_out
from packline.download.requests import NetworkDown, Request
from tests.support.data import photo
from tests.support.hosts import ALLOWED, after, endless, hang_up, in_turn, reply
from tests.support.processes import wait_for

PICTURE = photo(1)
SERVED = reply(200, PICTURE)


def results_of(urls, hashes=(), origins=None, **settings):
    requests = itertools.starmap(Request, itertools.zip_longest(range(len(urls)), urls, hashes, fillvalue=""))
    for key, outcome in filter(
        None, download_all(requests, DownloadSettings(allow_hosts=ALLOWED, **settings), origins)
    ):
        if isinstance(outcome, Failure):
            yield key, outcome.cause
        else:
            with outcome:
                yield key, outcome.read()


def fetch(*urls, **settings):
    """The bytes or the cause of each."""
    return [outcome for _, outcome in sorted(results_of(urls, **settings))]


def gaps(host, path=None):
    times = [one.time for one in host.seen if one.path == (path or one.path) != "/robots.txt"]
    return [later - earlier for earlier, later in itertools.pairwise(times)]


@pytest.mark.parametrize(
    ("answer", "outcome", "requests"),
    [
        (reply(404), Cause.NOT_FOUND, 1),
        (reply(410), Cause.NOT_FOUND, 1),
        (reply(403), Cause.FORBIDDEN, 1),
        (reply(400), Cause.HTTP_ERROR, 1),
        (reply(206, PICTURE[:500]), Cause.HTTP_ERROR, 1),
        (reply(503), Cause.SERVER_ERROR, 4),
        (in_turn(reply(503), reply(503), SERVED), PICTURE, 3),
        (in_turn(reply(429), SERVED), PICTURE, 2),
        (
            in_turn(reply(200, PICTURE[:500], Content_Length=len(PICTURE), Connection="close"), SERVED),
            PICTURE,
            2,
        ),
        (reply(302, Location="/a"), Cause.TOO_MANY_REDIRECTS, 11),
        (reply(301, Location="1.jpg"), PICTURE, 2),
        (reply(302, Location="file:///a.jpg"), Cause.INVALID_URL, 1),
        (reply(200, b"<!DOCTYPE html><p>Gone", Content_Type="image/jpeg"), Cause.NOT_AN_IMAGE, 1),
        (reply(200, PICTURE, Content_Type="text/html"), PICTURE, 1),
        (reply(200), Cause.NOT_AN_IMAGE, 1),
        (reply(200, gzip.compress(PICTURE), Content_Encoding="gzip"), PICTURE, 1),
        (reply(200, gzip.compress(PICTURE + bytes(2 << 20)), Content_Encoding="gzip"), Cause.TOO_LARGE, 1),
        (reply(200, PICTURE, Content_Length=1 << 40), Cause.TOO_LARGE, 1),
        (endless(bytes(1 << 16)), Cause.TOO_LARGE, 1),
        *((reply(200, PICTURE, X_Robots_Tag=one), Cause.OPTED_OUT, 1) for one in DownloadSettings().opt_outs),
        (reply(200, PICTURE, X_Robots_Tag="otherbot: noai"), PICTURE, 1),
    ],
    ids=lambda value: "picture" if value == PICTURE else None,
)
def test_each_answer(hosts, answer, outcome, requests):
    host = hosts()
    assert fetch(host.url("a", answer), max_bytes=1 << 20) == [outcome]
    assert len(host.take_paths()) == requests


def test_the_timeout_is_for_a_whole_download(hosts):
    host = hosts()
    trickle, silent = host.url("a", endless(b"\0", 0.02)), host.url("b", after(threading.Event(), SERVED))
    assert fetch(trickle, silent, timeout=1) == [Cause.TIMEOUT] * 2
    assert host.take_paths() == ["/a", "/b"]


def test_a_redirect_to_a_host_that_is_not_allowed(hosts):
    host, other = hosts(), hosts(3)
    by_name = host.url("1.jpg").replace("127.0.0.1", "localhost")
    urls = [host.url(str(at), reply(302, Location=to)) for at, to in enumerate((other.url("1.jpg"), by_name))]
    assert fetch(*urls, other.url("1.jpg"), by_name) == [Cause.PRIVATE_ADDRESS] * 4
    assert (host.take_paths(), other.seen) == (["/0", "/1"], [])


@pytest.mark.parametrize("status", [429, 503])
def test_retry_after_pauses_the_whole_host(hosts, status):
    host = hosts()
    host.routes = dict.fromkeys(["/a", "/b"], in_turn(reply(status, Retry_After=1), SERVED))
    assert fetch(host.url("a"), host.url("b"), per_host=1, timeout=0.9) == [PICTURE] * 2
    assert gaps(host)[0] >= 1


def test_without_retry_after_each_pause_is_longer(hosts):
    host = hosts()
    assert fetch(host.url("a", reply(429))) == [Cause.RATE_LIMITED]
    assert [gap >= 0.02 * 2**number for number, gap in enumerate(gaps(host))] == [True] * 5


def test_a_host_that_wants_a_long_pause_is_left_alone(hosts):
    host = hosts()
    urls = [host.url(str(number), reply(429, Retry_After=3600)) for number in range(30)]
    assert fetch(*urls, per_host=1) == [Cause.RATE_LIMITED] * 30
    assert len(host.take_paths()) == 1


def test_retry_after_may_be_a_date():
    assert 0 < parse_retry_after(formatdate(time.time() + 1000, usegmt=True)) <= 1000
    assert [*map(parse_retry_after, ("7", formatdate(0), "soon", "-1", ""))] == [7, 0, None, None, None]


def test_robots_txt_is_read_once_and_obeyed_also_after_a_redirect(hosts):
    host, other = hosts(), hosts(2)
    rules = (
        b"\xef\xbb\xbfUser-agent: *\nDisallow: /\n\nUser-agent: packline\nDisallow: /2*\nCrawl-delay: 0.2\n"
    )
    host.url("robots.txt", reply(200, rules))
    moved = other.url("a", reply(302, Location=host.url("22.jpg")))
    assert fetch(*host.urls([1, 2, 3]), moved) == [PICTURE, Cause.ROBOTS_TXT, photo(3), Cause.ROBOTS_TXT]
    assert sorted(one.path for one in host.seen) == ["/1.jpg", "/3.jpg", "/robots.txt"]
    assert host.seen[-1].time - host.seen[0].time >= 0.2
    assert all(one.headers["User-Agent"].startswith("packline/") for one in host.seen)


@pytest.mark.parametrize(
    ("answer", "outcome"),
    [(reply(403), PICTURE), (reply(302, Location="/robots.txt"), PICTURE), (reply(500), Cause.SERVER_ERROR)],
    ids=["forbidden", "loop", "broken"],
)
def test_a_robots_txt_that_cannot_be_read(hosts, answer, outcome):
    (host := hosts()).url("robots.txt", answer)
    assert fetch(host.url("1.jpg")) == [outcome]


def test_directives_for_one_agent():
    wanted = [
        "nofollow, NoAI",
        "packline: noai",
        "max-image-preview: large, noai",
        "a: nofollow, packline:noai",
    ]
    wanted += ["unavailable_after: Fri, 25 Jun 2010 15:00:00 GMT, noai"]
    assert [find_opt_out([header], ["noai"]) for header in wanted] == ["noai"] * 5
    assert (
        find_opt_out(["googlebot: nofollow, noai", "max-image-preview: none", "all"], ["noai", "none"])
        is None
    )


def test_hashes(hosts):
    md5, sha = hashlib.md5(PICTURE), hashlib.sha256(PICTURE)
    hashes = [
        *map(parse_hash, (md5.hexdigest().upper(), base64.b64encode(md5.digest()).decode(), sha.hexdigest()))
    ]
    found = fetch(*hosts().urls([1, 1, 1, 2]), hashes=[*hashes, sha.hexdigest()])
    assert found == [PICTURE] * 3 + [Cause.WRONG_HASH]
    assert parse_hash("abc") is None


def test_a_slow_host_gets_few_connections_and_holds_up_no_other(hosts):
    slow, quick, released = hosts(), hosts(2), threading.Event()
    urls = [slow.url(str(number), after(released, SERVED)) for number in range(40)] + quick.urls(range(20))
    results = results_of(urls, per_host=3, connections=4)
    assert sorted(key for key, _ in itertools.islice(results, 20)) == [*range(40, 60)]
    assert wait_for(lambda: len(slow.seen) > 3) and len(slow.seen) == 1 + 3
    released.set()
    assert [outcome for _, outcome in results] == [PICTURE] * 40
    assert len({one.port for one in slow.seen}) <= 3


def test_connections_rise_to_their_limit_and_fall_while_bodies_come_slowly():
    def settle():
        for _ in range(500):
            connections.adjust()
        return connections.limit

    connections = ConnectionLimit(300, timeout=0)
    assert (connections.limit, settle()) == (64, 300)
    with ExitStack() as stack:
        for _ in range(200):
            stack.enter_context(connections.receiving_body())
        assert settle() == 64
    assert settle() == 300


def test_credentials_go_to_their_own_host_alone(hosts):
    host, other = hosts(), hosts(2)
    url = host.url("a", reply(302, Location=other.url("1.jpg"), Set_Cookie="a=b")).replace("//", "//me:word@")
    assert fetch(url) == [PICTURE]
    sent = [one.headers.get("Authorization") for one in host.seen + other.seen]
    assert sent == [None, "Basic " + base64.b64encode(b"me:word").decode(), None, None]


def test_certificates_are_checked(hosts, tmp_path, monkeypatch):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    urls = hosts(1, tls).url("1.jpg"), hosts(2, tls).url("1.jpg")
    assert fetch(urls[0]) == [Cause.TLS]
    authority.cert_pem.write_to_path(str(tmp_path / "ca.pem"))
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    assert fetch(*urls) == [PICTURE, Cause.TLS]


def test_a_dead_host_is_no_outage_while_another_answers(hosts):
    dead, other = hosts(), hosts(2)
    dead.everything = hang_up
    assert fetch(*dead.urls(range(150)), origins=[other.origin]) == [Cause.CONNECTION] * 150
    assert (dead.take_paths(), [one.path for one in other.seen]) == ([], ["/robots.txt"])
    other.everything = hang_up
    with pytest.raises(NetworkDown):
        fetch(*dead.urls(range(150)), origins=[other.origin])
