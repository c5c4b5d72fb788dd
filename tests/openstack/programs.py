"""Starts one of OpenStack's programs, in OpenStack's own Python: `programs.py NAME [PORT | FD@]...`."""

import importlib
import json
import os
import socket
import socketserver
import sys
import threading
from pathlib import Path
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer

IMAGE = {"id": "11111111-1111-4111-8111-111111111111", "name": "empty", "status": "active", "visibility": "public"}
IMAGE |= {"disk_format": "raw", "container_format": "bare", "size": 1, "min_ram": 0, "min_disk": 0, "tags": []}
IMAGE |= dict.fromkeys(["created_at", "updated_at"], "2026-01-01T00:00:00Z")
_APPLICATIONS = {
    "identity": "keystone.wsgi.api",
    "placement": "placement.wsgi.api",
    "compute": "nova.wsgi.osapi_compute",
    "metadata": "nova.wsgi.metadata",
}


class _Server(socketserver.ThreadingMixIn, WSGIServer):
    def __init__(self, listener, application):
        super().__init__(listener.getsockname(), WSGIRequestHandler, bind_and_activate=False)
        self.socket, (self.server_name, self.server_port) = listener, listener.getsockname()
        self.setup_environ()
        self.set_app(application)


def _images(environ, start):
    """In place of Glance, since no guest reads a disk."""
    link = {"rel": "self", "href": f"http://{environ['HTTP_HOST']}/v2/"}
    replies = {
        "/v2/schemas/image": {"name": "image", "properties": {key: {} for key in IMAGE}, "additionalProperties": {}},
        "/v2/images": {"images": [IMAGE]},
        f"/v2/images/{IMAGE['id']}": IMAGE,
    }
    versions = {"versions": [{"id": "v2.9", "status": "CURRENT", "links": [link]}]}
    start("200 OK", [("Content-Type", "application/json")])
    return [json.dumps(replies.get(environ["PATH_INFO"], versions)).encode()]


def _dashboard():
    from openstack_dashboard import settings

    files = Path(os.environ["HORIZON_FILES"])
    vars(settings).update(
        SECRET_KEY="for tests",
        ALLOWED_HOSTS=["127.0.0.1"],
        OPENSTACK_KEYSTONE_URL=os.environ["KEYSTONE_URL"],
        SESSION_ENGINE="django.contrib.sessions.backends.cache",
        CACHES={
            "default": {"BACKEND": "django.core.cache.backends.locmem.LocMemCache", "OPTIONS": {"MAX_ENTRIES": 10**6}}
        },
        STATIC_ROOT=str(files),
        COMPRESS_ROOT=str(files),
        COMPRESS_OFFLINE=False,
    )
    os.environ["DJANGO_SETTINGS_MODULE"] = settings.__name__
    from django.contrib.staticfiles.handlers import StaticFilesHandler
    from django.core.management import call_command
    from django.core.wsgi import get_wsgi_application

    application = StaticFilesHandler(get_wsgi_application())
    call_command("collectstatic", interactive=False, link=True, verbosity=0)
    return application


def _nova_compute():
    """Nova looks for its driver in its own package alone."""
    from nova.cmd import compute

    sys.modules["nova.virt"].__path__.append(str(Path(__file__).with_name("driver")))
    compute.main()


def main(name, *places):
    del sys.argv[1:]
    if name == "nova-compute":
        sys.argv += places
        return _nova_compute()
    makers = {"image": lambda: _images, "dashboard": _dashboard}
    application = makers[name]() if name in makers else importlib.import_module(_APPLICATIONS[name]).application
    for place in places:
        is_open = place.endswith("@")
        listener = socket.socket(fileno=int(place[:-1])) if is_open else socket.create_server(("", int(place)))
        threading.Thread(target=_Server(listener, application).serve_forever).start()
    return threading.Event().wait()


if __name__ == "__main__":
    main(*sys.argv[1:])
