# SPDX-License-Identifier: MIT
"""Start `hangdx web`, and speak HTTP to it."""

import contextlib
import http.client
import json
import re
from urllib.parse import urlencode

from harness import COMMAND_LIMIT_S, HANGDX, Job, hangdx, wait_until


class Reply:
    def __init__(self, response):
        self.status, self.headers, self.body = response.status, response.headers, response.read()

    @property
    def json(self):
        return json.loads(self.body)


class Page(Job):
    def __init__(self, *flags, prefix=(), program=HANGDX):
        super().__init__([*prefix, program, "web", "--listen=0", *flags])
        found = wait_until(self.announcement, "the page")
        self.url, self.port, self.token = found[1], int(found[2]), found[3]

    def announcement(self):
        assert self.process.poll() is None, self.log.read_text()
        return re.search(r"(http://127.0.0.1:(\d+)/)(?:#token=(\w+)\n| and)", self.log.read_text())

    def send(self, path, method="GET", headers=None, body=None, **parameters):
        """Start a request, with the token unless `headers` says otherwise. None drops a header."""
        headers = {"Authorization": f"Bearer {self.token}"} | (headers or {})
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=COMMAND_LIMIT_S)
        path += f"?{urlencode(parameters)}" if parameters else ""
        connection.request(method, path, body, {k: v for k, v in headers.items() if v is not None})
        return connection

    def ask(self, path, *args, expect=200, **options):
        with contextlib.closing(self.send(path, *args, **options)) as connection:
            reply = Reply(connection.getresponse())
        assert expect in (None, reply.status), (reply.status, reply.body)
        return reply


@contextlib.contextmanager
def services(folder, host, watched=None, *flags):
    """A coordinator, and an agent that watches at most one job. Gives the flags that reach them."""
    address = f"ipc://{folder}/socket"
    route = ["--coordinator", address]
    coordinator = [HANGDX, "coordinator", "--listen", address, "--state-dir", f"{folder}/state"]
    agent = ["env", "-u", "HANGDX_NO_WATCH", HANGDX, "agent", *route, "--name", host]
    agent += ["--watch-job", watched] if watched else ["--no-watch"]
    with Job([*coordinator, "--sample-interval=2s", *flags]), Job(agent):
        wait_until(lambda: "true" in hangdx("nodes", "-j", *route, expect=None).stdout, "the agent")
        yield route
