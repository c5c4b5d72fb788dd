"""The console without a browser."""

import re
from html.parser import HTMLParser
from urllib.parse import urljoin, urlsplit

import requests
import yaml

_VOID = {"meta", "link", "img", "input"}


class Visitor(requests.Session):
    def __init__(self, cloud):
        super().__init__()
        self.cloud, self.url = cloud, f"{cloud.url}/console"

    def csrf(self, path=""):
        return re.search(r'name="csrf" value="(\w+)"', self.get(self.url + path).text)[1]

    def log_in(self, name, **changes):
        auth = yaml.safe_load(self.cloud.clouds_file.read_text())["clouds"][name]["auth"]
        form = {"user": auth["username"], "password": auth["password"], "csrf": self.csrf("/login")}
        return self.post(f"{self.url}/login", form | changes)

    def log_out(self):
        return self.post(f"{self.url}/logout", {"csrf": self.csrf("/login")})

    @property
    def is_logged_in(self):
        reply = self.get(self.url)
        assert reply.status_code == 200, reply.text
        return not urlsplit(reply.url).path.endswith("/login")

    def open(self, path=""):
        """`path` is under /console, unless it starts with that."""
        reply = self.get(urljoin(self.url, path) if path.startswith("/console") else self.url + path)
        assert reply.status_code == 200, reply.text
        return parse(reply.text)

    def follow(self, path, next_id):
        """Each page of a list, by the link that has this id."""
        pages = [self.open(path)]
        while (links := pages[-1].all(id=next_id)) and len(pages) < 20:
            pages.append(self.open(links[0]["href"]))
        return pages


class Element:
    def __init__(self, tag, attributes):
        self.tag, self.attributes, self.children = tag, attributes, []

    def __getitem__(self, name):
        return self.attributes.get(name)

    @property
    def text(self):
        return " ".join(" ".join(it if isinstance(it, str) else it.text for it in self.children).split())

    def all(self, tag=None, id=None, kind=None):
        """Those inside it that have this tag, id and class."""
        found = []
        for it in (each for each in self.children if not isinstance(each, str)):
            if tag in (None, it.tag) and id in (None, it["id"]) and kind in (None, *(it["class"] or "").split()):
                found.append(it)
            found += it.all(tag, id, kind)
        return found

    def one(self, id):
        (found,) = self.all(id=id)
        return found


def parse(html):
    opened = [Element("", {})]

    class Parser(HTMLParser):
        def handle_starttag(self, tag, attributes):
            opened[-1].children.append(element := Element(tag, dict(attributes)))
            if tag not in _VOID:
                opened.append(element)

        def handle_endtag(self, tag):
            assert opened.pop().tag == tag

        def handle_data(self, data):
            opened[-1].children.append(data)

    Parser().feed(html.replace("<wbr>", ""))
    return opened[0]
