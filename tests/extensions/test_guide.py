"""Runs the code of the pages for add-ons' authors. Packets meet the first extension in tests/lab."""

import importlib
import re

import pytest
from sqlalchemy import Boolean, String, Table

from netmuster import extensions
from netmuster.extensions import AgentKind
from netmuster.extensions import server as server_side
from netmuster.extensions.server import (
    OWNED,
    Loop,
    Needs,
    Resource,
    ServicePlugin,
    Work,
    fixed,
    id_column,
    new_metadata,
    owned_columns,
    required,
)
from netmuster.services.dhcp.model import DhcpAddition
from netmuster.testing import FakeServer, Refusal, wait_for
from tests.support import packages
from tests.support.pages import PROJECT, code_blocks, write_files

pytestmark = pytest.mark.slow

FIRST, AGENT, SERVER = ((PROJECT / f"docs/extensions{half}.md").read_text() for half in ("", "-agent", "-server"))


@pytest.fixture
def install_page(install, tmp_path, monkeypatch):
    """Its files, and the entry points of its pyproject.toml."""

    def install_page(page):
        write_files(page, tmp_path)
        monkeypatch.syspath_prepend(tmp_path)
        (pyproject,) = code_blocks(page, "toml")
        for group, name, module, target in re.findall(r'entry-points."(.*)"\.(\w+) = "(.*):(.*)"', pyproject):
            install(group, name, getattr(importlib.import_module(module), target))

    return install_page


def run_block(beginning, **given):
    """The server page's, with every export at hand. Returns what it defines."""
    (code,) = (each for each in code_blocks(SERVER, "python") if each.startswith(beginning))
    exec(code, names := {**vars(extensions), **vars(server_side), "__name__": __name__, **given})
    return names


def test_the_first_extension_passes_its_test(tmp_path):
    write_files(FIRST, tmp_path)
    packages.register(*code_blocks(FIRST, "toml"), tmp_path)

    assert "1 passed" in packages.run_tests(tmp_path / "test_no_mail.py", tmp_path)


def test_each_driver_refuses_mail_and_the_one_that_must_cleans_up(install_page):
    install_page(AGENT)
    with FakeServer("[agent]\nextensions = mail_guard\n") as server:
        usual, other = server.join(), server.join("other", "[mail_guard]\ndriver = routing\n")
        id = server.router()["id"]
        server.settle()  # For the standby.

        assert "tcp dport 25 reject" in usual.rules(id)
        other.extension("mail_guard").add_router(None, {"id": id})
        assert (other.rules(id), other.run("ip", "rule", router_id=id).count("dport 25 prohibit")) == ("", 1)
        other.extension("mail_guard").driver.clean_up()
        assert re.findall(r"(?m)^\d+", other.run("ip", "rule", router_id=id)) == ["0", "32766", "32767"]


def test_the_collection_is_the_example_s_own():
    (shown,) = (each for each in code_blocks(SERVER, "python") if each.startswith("class Counters"))

    assert shown in (PROJECT / "examples/traffic-counters/traffic_counters/server.py").read_text()


def test_the_publisher_and_the_notification_driver_work(install_page, install, caplog):
    install_page(SERVER)
    labels = run_block("class Label")
    install("netmuster.service_plugins", "labels", labels["plugin"])
    settings = "[DEFAULT]\nservice_plugins = labels, qos\n[qos]\nnotification_drivers = message_queue, audit\n"
    with FakeServer(settings) as server:
        host, network = server.join(consumes=[labels["Label"]]), server.api.create("networks", name="red")
        server.api.create("ports", network_id=network["id"], **{"binding:host_id": "host1"})
        server.api.update("networks", network["id"], name="blue")
        server.api.delete("qos/policies", policy := server.api.create("qos/policies")["id"])
        server.settle()

        assert [label.text for label in host.values(labels["Label"]).values()] == ["blue"]
    assert re.search(f"admin sets qos_policy .*{policy}.*admin withdraws qos_policy {policy}", caplog.text, re.DOTALL)


def test_the_permissions_show_a_member_what_is_shared_or_on_its_port(install):
    columns = *owned_columns(), required("shared", Boolean), required("port_id", String(36))

    class Mirrors(run_block("class Mirrors")["Mirrors"]):
        name, table = "mirror", Table("mirrors", new_metadata(), *columns)
        attributes = (*OWNED, fixed("shared", bool, False), fixed("port_id", str, ""))

    plugin = ServicePlugin("mirrors", collections=[Mirrors()], on_start=lambda tx: Mirrors.table.create(tx.connection))
    install("netmuster.service_plugins", "mirrors", lambda settings: plugin)
    with FakeServer("[DEFAULT]\nservice_plugins = mirrors\n") as server:
        port = server.member.create("ports", network_id=server.member.create("networks")["id"])
        *seen, _ = (server.api.create("mirrors", **it)["id"] for it in ({"shared": True}, {"port_id": port["id"]}, {}))

        assert {each["id"] for each in server.member.list("mirrors")} == set(seen)


def test_the_loop_empties_its_outbox(install):
    sent, outbox = [], Table("outbox", new_metadata(), id_column())

    def fill(tx):
        outbox.create(tx.connection)
        for id in "ab":
            tx.insert(outbox, {"id": id})

    export, rounds = run_block("def export", outbox=outbox, send=sent.append)["export"], []
    loop = Loop("export", lambda store: rounds.append(export(store)), interval=0.01)
    install("netmuster.service_plugins", "export", lambda _: ServicePlugin("export", loops=[loop], on_start=fill))
    with FakeServer("[DEFAULT]\nservice_plugins = export\n"):
        wait_for(lambda: len(rounds) > 1, "a second round")

    assert sorted(row["id"] for row in sent) == ["a", "b"]


def test_the_service_port_is_made_and_cannot_be_deleted(install):
    (code,) = (each for each in code_blocks(SERVER, "python") if each.startswith("FRONT"))
    declaration, making = code.split("\n\n")
    exec(declaration, names := dict(vars(server_side)))

    class Caches(Resource):
        name, table = "cache", Table("caches", new_metadata(), *owned_columns(), required("name", String(36)))
        attributes = (*OWNED, fixed("name", str))

        def create(self, tx, values):
            cache = tx.insert(self.table, values)
            exec(making, names | {"tx": tx, "cache": cache, "network_id": values["name"]})
            return cache

    class Caching(Work):
        resource, agent, hosted_path, hosts_path = "cache", AgentKind("Cache agent", "cache", None), "caches", "agents"

        def needs(self, tx, row):
            return Needs()

        def after_placement(self, tx, row, bindings):
            pass

    parts = {"collections": [Caches()], "work": [Caching()], "port_kinds": [names["FRONT"]]}
    plugin = ServicePlugin("caches", on_start=lambda tx: Caches.table.create(tx.connection), **parts)
    install("netmuster.service_plugins", "caches", lambda settings: plugin)
    with FakeServer("[DEFAULT]\nservice_plugins = caches\n") as server:
        server.api.create("caches", name=server.api.create("networks")["id"])
        (port,) = server.api.list("ports", device_owner="network:cache")

        with pytest.raises(Refusal, match="cannot be deleted"):
            server.api.delete("ports", port["id"])


def test_the_builder_adds_to_the_dhcp_of_each_network(install, cloud):
    (code,) = (each for each in code_blocks(AGENT, "python") if "class TimeServer" in each)
    exec(code, names := {})
    install("netmuster.agent.builders", "time", names["TimeServer"])
    host, (network, _) = cloud.join("a", agent={"extensions": ["time"]}), cloud.admin.network_with_subnet()
    cloud.settle()

    (addition,) = host.simulated.host.wanted.contributions(DhcpAddition)
    assert (addition.network_id, addition.names) == (network["id"], [("time.example", "192.0.2.123")])
