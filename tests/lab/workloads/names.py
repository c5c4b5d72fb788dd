"""Asking names in the lab, through the C library as any program does, and a name server for the world outside."""

import sys
from contextlib import contextmanager

from netmuster.client.waiting import wait_for

_LOOK_UP = """
import socket, sys
try:
    if sys.argv[1] == "name":
        print(socket.gethostbyaddr(sys.argv[2])[0])
    else:
        print(*{info[4][0] for info in socket.getaddrinfo(sys.argv[2], None)})
except OSError:
    pass
"""


def addresses_of(site, guest, name):
    return set(_python(site, guest, "addresses", name).split())


def name_of(site, guest, address):
    return _python(site, guest, "name", address).strip()


def await_addresses(site, guest, name, *addresses):
    wait_for(lambda: addresses_of(site, guest, name) == set(addresses), f"{guest} to find {name} at {addresses}")


def _python(site, guest, *arguments):
    return site.out(guest, "env", "RES_OPTIONS=timeout:2 attempts:1", sys.executable, "-IS", "-c", _LOOK_UP, *arguments)


@contextmanager
def name_server(site, machine, log, *options):
    """It knows nothing but what its options say. Yields a function that returns all that it has been asked."""
    fixed = "--keep-in-foreground", "--conf-file=", "--pid-file=", "--no-resolv", "--no-hosts", "--user=root"
    with site.background(machine, "dnsmasq", *fixed, "--local=/#/", "--log-queries", f"--log-facility={log}", *options):
        wait_for(lambda: ":53 " in site.out(machine, "ss", "-Hltn"), "the name server")
        yield log.read_text


def use_resolvers(site, host, text):
    """For that machine of the lab alone."""
    site.run(host, "sh", "-c", "cat > /run/resolv.conf && mount --bind /run/resolv.conf /etc/resolv.conf", input=text)
