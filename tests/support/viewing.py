"""The viewer, on a thread of this process."""

import contextlib
import html
import re
import shlex
import threading

import httpx

from packline.server.access import OwnerOnlySocket
from packline.server.server_process import listen
from packline.view.serving import make_server, open_viewers
from tests.support.commands import succeeds
from tests.support.processes import wait_for


class Client:
    def __init__(self, origin):
        self.origin = origin
        self.http = httpx.Client(base_url=origin, trust_env=False, timeout=120)

    @property
    def version(self):
        return re.search('data-version="(.*?)"', self.http.get("/").text)[1]

    def get(self, path, **query):
        return self.http.get(f"/{self.version}/{path}", params=query)

    def screen(self, **query):
        wait_for(lambda: self.get("records", **query).raise_for_status().json()["is_final"])
        return self.get("records", **query).json()

    def names(self, **query):
        return list(
            map(html.unescape, re.findall('<span class="name">(.*?)</span>', self.screen(**query)["html"]))
        )

    def mark(self, records, marked=True):
        self.http.post(
            f"/{self.version}/marks", json={"records": records, "marked": marked}
        ).raise_for_status()
        return self.get("marks").json()


@contextlib.contextmanager
def viewing(output, exclude=None):
    with OwnerOnlySocket(fileno=listen().detach()) as listener, open_viewers(str(output), exclude) as viewers:
        server, client = make_server(viewers), Client(f"http://127.0.0.1:{listener.getsockname()[1]}")
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            with contextlib.closing(client.http):
                yield client
        finally:
            server.should_exit = True
            thread.join()


def run_as_given(command):
    program, *arguments = shlex.split(command)
    assert program == "packline"
    return succeeds(*arguments)
