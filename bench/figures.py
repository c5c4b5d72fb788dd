"""A measured figure, and the ways of measuring that the benchmarks share."""

import http.client
import statistics
import time
from dataclasses import dataclass
from urllib.parse import urlsplit

import msgspec
import yaml


@dataclass(frozen=True)
class Figure:
    what: str
    samples: list[float]
    unit: str
    target: float | None = None

    def row(self):
        median, low, high = statistics.median(self.samples), min(self.samples), max(self.samples)
        verdict = (
            ""
            if self.target is None
            else f"{self.target:g} {self.unit}: {'met' if median <= self.target else 'MISSED'}"
        )
        spread = f"{low:.3g} to {high:.3g}, n={len(self.samples)}"
        return f"{self.what:58} {f'{median:.3g} {self.unit}':>10}   {spread:26} {verdict}"


def milliseconds(action):
    started = time.perf_counter()
    action()
    return (time.perf_counter() - started) * 1000


class Wire:
    """The API on one kept connection, so that a client library's own time is not part of the figure."""

    def __init__(self, clouds_file):
        auth = yaml.safe_load(clouds_file.read_text())["clouds"]["netmuster"]["auth"]
        self._connection = http.client.HTTPConnection(urlsplit(auth["auth_url"]).netloc)
        self._headers = {}
        identity = {"password": {"user": {"name": auth["username"], "password": auth["password"]}}}
        self.fetch("POST", "/v3/auth/tokens", {"auth": {"identity": identity, "scope": {"project": {"name": "admin"}}}})

    def fetch(self, method, path, body=None):
        self._connection.request(method, path, body and msgspec.json.encode(body), self._headers)
        reply = self._connection.getresponse()
        content = reply.read()
        assert reply.status < 300, content
        if token := reply.getheader("X-Subject-Token"):
            self._headers = {"X-Auth-Token": token}
        return content

    def call(self, method, path, body=None):
        return msgspec.json.decode(self.fetch(method, f"/v2.0{path}", body) or b"null")
