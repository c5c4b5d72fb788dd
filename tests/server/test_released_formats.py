"""What earlier releases stored, and what their agents say, must go on working. Never edit the fixtures."""

import json
import sqlite3
from base64 import b64decode, b64encode
from contextlib import closing

import pytest
from websockets.sync.client import connect

from netmuster.agent.runtime.identity import Identity
from netmuster.client.waiting import wait_for
from netmuster.extensions.server.notifications import notifications
from netmuster.model.join_token import JoinToken
from netmuster.model.settings import Settings
from netmuster.server.app import offline
from netmuster.server.app.plugins import installed_plugins
from netmuster.server.store import engines
from tests.released.record import ACCOUNT, HERE, schema_name
from tests.support.cloud import Cloud
from tests.support.http import log_in
from tests.support.inhabited import contents

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("dump", sorted(HERE.glob("*.sql")), ids=lambda path: path.stem)
def test_a_database_of_each_release_opens_whole(tmp_path, new_database, dump, caplog):
    caplog.set_level("INFO", "netmuster.server.store")
    old, stored = tmp_path / "netmuster.db", json.loads(dump.with_suffix(".json").read_text())
    with closing(sqlite3.connect(old)) as connection:
        connection.executescript(dump.read_text())
        told = connection.execute("SELECT id, message, resource_id FROM events").fetchall()
    if url := new_database():
        offline.restore(engines.file_url(old), engines.parse_url(url), tmp_path, installed_plugins(Settings()), False)

    with closing(Cloud(tmp_path, url)) as cloud:
        # Its hosts are gone, and their work is to stay where it was.
        cloud.start(default={"agent_down_time": 600, "event_retention_days": 10**5})
        admin = log_in(cloud.url, *ACCOUNT)
        now, migrations = contents(admin), [it["message"] for it in admin.get("/events?kind=migration")]
        for id, message, resource_id in told:
            found = admin.get(f"/events?resource_id={resource_id}") if resource_id else [admin.get(f"/events/{id}")]
            assert (id, message) in [(it["id"], it["message"]) for it in found]
        assert cloud.rows(notifications) == []  # Or they would outlive the rows that they were made from.
        was_new_with_encryption = "tunnel_setups" in dump.read_text()
        assert admin.create("networks")["mtu"] == (1390 if was_new_with_encryption else 1450)
        admin.create("ports", network_id=next(iter(stored["networks"])))

    if not url:  # A restore migrates its copy by itself.
        assert len(migrations) == (dump.stem != schema_name(old))
        assert all("schema was migrated" in it and it in caplog.text for it in migrations)
        assert ("Migrating the schema" in caplog.text) == bool(migrations)
    if "security_group" not in dump.stem:  # The one thing that an upgrade is meant to change.
        for id, port in stored["ports"].items():
            assert len(now["ports"][id]["security_groups"]) == (0 if port["device_owner"] else 2)
            assert port.pop("security_groups") == []
    for user in stored["v3/users"].values():  # What a user lacks was shown as null, and is now left out.
        for key in (key for key in ("description", "email", "default_project_id") if user.get(key, "") is None):
            assert key not in now["v3/users"][user["id"]]
            del user[key]
    for name, members in stored.items():
        assert {id: {key: now[name][id][key] for key in old} for id, old in members.items()} == members


def test_the_present_schema_has_a_fixture(tmp_path):
    with closing(Cloud(tmp_path)) as cloud:
        cloud.start()

    assert (HERE / f"{schema_name(tmp_path / 'netmuster.db')}.sql").exists(), "python -m tests.released.record"


def test_an_agent_that_speaks_version_1_of_the_link(cloud):
    """Spelled out, so that no change to the message classes can change it."""
    cloud.start(midonet={"tunnel_encryption": "none"})  # As every fleet is that has such an agent.
    identity, token = Identity.new(), JoinToken.parse(cloud.admin.create("join_tokens", admit=True)["token"])
    network = cloud.admin.create("networks")
    port = cloud.admin.create("ports", {"binding:host_id": "old"}, network_id=network["id"])
    kind = {"agent_type": "Linux bridge agent", "binary": "netmuster-l2-agent", "topic": "N/A"}
    facts = {"type": "facts", "name": "old", "zone": "nova", "tunnel_address": "192.0.2.1", "interfaces": []}
    facts |= {"physical_networks": [], "agents": [{"kind": kind, "configurations": {}}]}

    with connect(cloud.url.replace("http", "ws") + "/link", proxy=None) as socket:

        def say(type, **fields):
            socket.send(json.dumps({"type": type, **fields}).encode())

        signature = identity.key.sign(f"netmuster link\0{identity.id}\0".encode() + b64decode(hear(socket)["nonce"]))
        keys = {"public_key": identity.key.public_key().public_bytes_raw(), "signature": signature}
        hello = {name: b64encode(value).decode() for name, value in keys.items()} | {"host_id": identity.id}
        say("hello", version=1, run_id="1", join_secret=token.secret, consumes=["port"], facts=facts, **hello)
        assert hear(socket).items() >= {"type": "welcome", "report_interval": 1, "longest_interval": 2.5}.items()
        update = hear(socket)
        assert update["type"] == "snapshot"
        while not update["put"]:
            update = hear(socket)
        ((kind, id, value),) = update["put"]
        assert (kind, id, value["network_id"]) == ("port", port["id"], network["id"])
        say("beat")
        status = {"kind": "port", "id": id, "epoch": value["epoch"], "state": "ACTIVE"}
        say("applied", revision=update["revision"], statuses=[status])

        wait_for(lambda: cloud.admin.get(f"/ports/{id}")["status"] == "ACTIVE", "the report")


def hear(socket):
    return json.loads(socket.recv(30))
