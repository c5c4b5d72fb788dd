"""For an add-on's own tests: a server and hosts in the test's process, which need no root and pass no packets."""

from netmuster.client.api import Client, Refusal
from netmuster.client.waiting import wait_for
from netmuster.testing.host import FakeHost
from netmuster.testing.server import FakeServer

__all__ = ["Client", "FakeHost", "FakeServer", "Refusal", "wait_for"]
