"""The API over plain HTTP, so that a client library's own time is not part of any figure."""

import http.client
import threading
from contextlib import closing, nullcontext
from urllib.parse import urlsplit

import msgspec
import yaml


class Wire:
    """Each request has a connection of its own, unless they are kept. `place` gives the context to open one in."""

    def __init__(self, address, headers, place=nullcontext, project_id="bench"):
        self.project_id = project_id
        self.address, self.headers, self._place = address, headers | {"Content-Type": "application/json"}, place
        self._kept = None

    @classmethod
    def logged_in(cls, clouds_file):
        auth = yaml.safe_load(clouds_file.read_text())["clouds"]["netmuster"]["auth"]
        address = urlsplit(auth["auth_url"]).netloc
        identity = {"password": {"user": {"name": auth["username"], "password": auth["password"]}}}
        login = {"auth": {"identity": identity, "scope": {"project": {"name": "admin"}}}}
        headers, content = cls(address, {}).fetch("POST", "/v3/auth/tokens", login)
        project = msgspec.json.decode(content)["token"]["project"]
        return cls(address, {"X-Auth-Token": headers["X-Subject-Token"]}, project_id=project["id"])

    def fetch(self, method, path, body=None):
        with self._connection() as connection:
            connection.request(method, path, body and msgspec.json.encode(body), self.headers)
            reply = connection.getresponse()
            content = reply.read()
        assert reply.status < 300, content
        return reply.headers, content

    def keeping(self):
        """A copy that keeps a connection for each thread, as a pooling client does."""
        pooled = Wire(self.address, self.headers, project_id=self.project_id)
        pooled._kept = threading.local()
        return pooled

    def _connection(self):
        if self._kept is None:
            return closing(self._connect())
        if not hasattr(self._kept, "connection"):
            self._kept.connection = self._connect()
        return nullcontext(self._kept.connection)

    def _connect(self):
        with self._place():
            (connection := http.client.HTTPConnection(self.address, timeout=300)).connect()
        return connection

    def call(self, method, path, body=None):
        return msgspec.json.decode(self.fetch(method, f"/v2.0{path}", body)[1] or b"null")

    def create(self, noun, **values):
        return self.call("POST", f"/{noun}s", {noun: values})[noun]

    def list(self, plural, query=""):
        return self.call("GET", f"/{plural}?{query}")[plural]
