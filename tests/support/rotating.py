"""Rotations through the API, and what a test asks about them."""

from netmuster.client.waiting import wait_for
from netmuster.server.store.keyring import Keyring
from tests.support.handshakes import shown


def rotate(cloud, key, *hosts, **how):
    asked = {"key": key, **how} | ({"host_ids": [host.id for host in hosts]} if hosts else {})
    return cloud.admin.expect(200, "POST", "/rotations", {"rotation": asked})["rotation"]


def keyring(cloud):
    return cloud.call(cloud.server.database.read(Keyring.read))


def ca_file(cloud):
    """Once the server has caught up with the database."""
    wait_for(lambda: cloud.server.certificates.authorities == keyring(cloud).authorities, "the new certificate")
    return (cloud.folder / "ca.pem").read_text()


def believes(cloud, trusting):
    return shown(cloud.server.certificates.context, trusting) is not None


def await_trust(host, trust):
    wait_for(lambda: host.simulated.link.contact.ca == trust, f"{host.name} to trust that")


def on_record(cloud, host):
    return bytes.fromhex(cloud.admin.get(f"/hosts/{host.id}")["public_key"])


def await_new_key(cloud, host):
    """Returns the host's identity with it."""
    wait_for(lambda: cloud.admin.get(f"/hosts/{host.id}")["key_state"] == "valid", f"the new key of {host.name}")
    newest = host.simulated.link.key.newest
    assert on_record(cloud, host) == newest.public_key
    return newest
