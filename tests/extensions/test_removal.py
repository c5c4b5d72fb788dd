"""`netmuster addon`, against a server. What hosts do is in tests/lab/test_addon_life.py."""

import json
from contextlib import closing

import pytest
from sqlalchemy import inspect

from netmuster.agent.runtime.extensions import Extensions
from netmuster.client.waiting import wait_for
from netmuster.extensions import Value
from netmuster.extensions.server import NotificationDriverManager, ServicePlugin, port_topic
from netmuster.extensions.server.notifications import notifications
from netmuster.model.entries import installed
from netmuster.model.wanted import Port
from netmuster.server.app.plugins import GROUP
from netmuster.server.store import tables
from tests.support.cloud import Cloud
from tests.support.commands import netmuster, offline, refusal
from tests.support.inhabited import inhabit

pytestmark = pytest.mark.slow

MIGRATION = """
import sqlalchemy as sa
from alembic import op
revision, down_revision = {0!r}, {1!r}
def upgrade():
    op.create_table({2!r}, sa.Column("id", sa.String(36), primary_key=True))
"""
REFERRING = """
from alembic import op
revision, down_revision = "0002", "0001"
def upgrade():
    op.execute("CREATE TABLE {0} (id VARCHAR(36) PRIMARY KEY REFERENCES {1} (id) ON DELETE CASCADE)")
    op.execute("INSERT INTO {0} SELECT id FROM {1}")
"""


@pytest.fixture
def addon(cloud, monkeypatch):
    """The command."""
    monkeypatch.setenv("OS_CLIENT_CONFIG_FILE", str(cloud.clouds_file))
    monkeypatch.setenv("OS_CLOUD", "netmuster")
    return lambda line: netmuster("addon", *line.split())


@pytest.fixture
def outsider(install, tmp_path):
    """Installs an add-on with one table, which stores a value for each new port and has the port require it."""

    def outsider(name, needs=()):
        (folder := tmp_path / name).mkdir()
        (folder / "0001.py").write_text(MIGRATION.format("0001", None, f"{name}_rows"))

        class Note(Value, frozen=True):
            kind = f"{name}_note"

        def plugin(settings):
            def on_port_change(tx, before, after):
                if before is None:
                    NotificationDriverManager(settings, name).publish(tx, Note(after["id"]), port_topic(after["id"]))
                    tx.require_extension(after["id"], name)

            return ServicePlugin(name, watchers=[("ports", on_port_change)], migrations=folder, needs=needs)

        install(GROUP, name, plugin)
        return folder

    return outsider


def load(cloud, *names):
    cloud.start(default={"service_plugins": names})


def preview(addon, name):
    return json.loads(addon(f"remove {name} --dry-run --format json"))


def table_names(cloud):
    return set(cloud.call(cloud.server.database.read(lambda tx: inspect(tx.connection).get_table_names())))


def new_port(cloud):
    return cloud.admin.create("ports", network_id=cloud.admin.create("networks")["id"])["id"]


def test_a_firewall_opens_only_when_it_is_off_and_that_is_asked_for(cloud, addon):
    host = cloud.join("a")
    (port,) = cloud.member.get(f"/fwaas/firewall_groups/{inhabit(cloud)['fwaas/firewall_groups']}")["ports"]

    def requires():
        cloud.settle()
        return host.wanted(Port)[port].requires

    assert "service_plugins" in refusal(addon, "remove firewall --open-ports --drop-data")
    load(cloud, "lbaas", "qos")
    assert "Nothing was changed" in refusal(addon, "remove firewall")
    assert "--open-ports" in refusal(addon, "remove firewall --drop-data")
    assert port in addon("remove firewall --open-ports --drop-data --dry-run")
    cloud.member.refused(403, "DELETE", "/addons/firewall?open_ports=true")
    cloud.admin.refused(400, "DELETE", "/addons/firewall?open_ports=false")
    assert requires() == ("firewall",)

    assert "data is kept" in addon("remove firewall --open-ports")
    assert requires() == ()

    load(cloud, "firewall")
    assert requires() == ("firewall",)


def test_work_and_service_ports_go_with_the_data_and_nothing_else_does(cloud, addon):
    cloud.join("a")
    cloud.join("b")
    ids = inhabit(cloud)
    vip_port, before = cloud.member.get(f"/lb/vips/{ids['lb/vips']}")["port_id"], table_names(cloud)
    load(cloud, "firewall", "qos")
    ports = {port["id"] for port in cloud.admin.get("/ports")}

    found = preview(addon, "lbaas")
    assert (found["work"], found["tables"]["lb_pools"]) == ([ids["lb/pools"]], 1)
    assert vip_port in found["service_ports"]
    addon("remove lbaas --drop-data")

    assert before - table_names(cloud) == {*found["tables"], "alembic_version_lbaas"}
    assert all(name.startswith("lb_") for name in found["tables"])
    assert ports - {port["id"] for port in cloud.admin.get("/ports")} == set(found["service_ports"])
    assert {row["resource"] for row in cloud.rows(tables.workloads)} == {"network", "router", "loadbalancer"}
    assert sum(cloud.loads()) == len(cloud.rows(tables.bindings))
    assert cloud.start().member.get("/lb/pools") == []
    cloud.await_calm()


def test_an_add_on_that_is_uninstalled_already_is_removed_by_naming_its_tables(cloud, addon, outsider, tmp_path):
    outsider("gone")
    load(cloud, "gone")
    port = new_port(cloud)
    cloud.call(cloud.server.database.write(lambda tx: tx.connection.exec_driver_sql("CREATE TABLE mine (id INTEGER)")))
    del installed(GROUP)["gone"]
    load(cloud)
    backup = cloud.folder, cloud.database, "db", "backup", tmp_path / "backup.db"
    assert "netmuster addon remove gone" in refusal(offline, *backup)

    assert ["gone", "not", "installed", "0001", "0", "1"] in map(str.split, addon("list").splitlines())
    found = preview(addon, "gone")
    assert (found["ports"], found["values"]) == ([port], {"gone_note": 1})
    assert (found["tables"], found["unclaimed"]["tables"]) == ({}, {"gone_rows": 0, "mine": 0})
    assert "gone_rows, mine" in refusal(addon, "remove gone --open-ports --drop-data")
    assert "not an unclaimed" in refusal(addon, "remove gone --open-ports --drop-data --also ports")
    assert preview(addon, "gone") == found
    addon("remove gone --open-ports --drop-data --also gone_rows")

    assert {"mine", "gone_rows"} & table_names(cloud) == {"mine"}
    assert cloud.rows(notifications) == []
    assert "Nothing is known" in refusal(addon, "remove gone --dry-run")
    offline(*backup)
    with closing(Cloud(tmp_path / "restored")) as restored:
        offline(restored.folder, None, "db", "restore", backup[-1])
        assert restored.start().admin.get(f"/ports/{port}")


def test_what_a_removal_left_out_can_be_named_afterwards(cloud, addon, outsider):
    (outsider("gone") / "0002.py").write_text(MIGRATION.format("0002", "0001", "gone_more"))
    load(cloud, "gone")
    del installed(GROUP)["gone"]
    load(cloud)

    assert "names it: gone_more." in addon("remove gone --drop-data --also gone_rows")
    assert "gone_more" in refusal(addon, "remove gone --dry-run")
    addon("remove gone --drop-data --also gone_more")

    assert not [name for name in table_names(cloud) if "gone" in name]


def test_a_table_that_another_refers_to_goes_only_after_that(cloud, addon, outsider):
    outsider("base")
    (outsider("top", needs=["base"]) / "0002.py").write_text(REFERRING.format("top_links", "base_rows"))
    load(cloud, "base", "top")
    load(cloud)

    assert "top_links refers to base_rows" in refusal(addon, "remove base --drop-data")
    addon("remove top --drop-data")
    addon("remove base --drop-data")

    assert "base_rows" not in table_names(cloud)


def test_an_add_on_whose_migration_builds_on_another_plugin_s_is_backed_up_and_removed(
    cloud, addon, outsider, tmp_path
):
    (outsider("early", needs=["lbaas"]) / "0002.py").write_text(REFERRING.format("early_pools", "lb_pools"))
    load(cloud, "early", "lbaas")

    offline(cloud.folder, cloud.database, "db", "backup", tmp_path / "backup.db")

    assert preview(addon, "early")["tables"] == {"early_pools": 0, "early_rows": 0}


def test_what_may_be_another_add_on_s_stays_unless_it_is_named(cloud, addon, outsider):
    outsider("one"), outsider("other")
    load(cloud, "one", "other")
    new_port(cloud)
    load(cloud)

    found = preview(addon, "one")
    assert (found["tables"], found["values"]) == ({"one_rows": 0}, {})
    assert found["unclaimed"] == {"tables": {}, "values": {"one_note": 1, "other_note": 1}}
    addon("remove one --open-ports --drop-data --also one_note")

    assert [row["kind"] for row in cloud.rows(notifications)] == ["other_note"]
    assert [row["required_extensions"] for row in cloud.rows(tables.ports)] == [["other", "security_groups"]]
    assert "other_rows" in table_names(cloud)


def test_a_plugin_that_runs_is_refused_under_its_entry_s_name_too(cloud, addon, install):
    install(GROUP, "entry", lambda settings: ServicePlugin("other"))
    load(cloud, "entry")

    assert "is loaded" in refusal(addon, "remove entry --drop-data")


def test_an_extension_with_no_plugin_is_no_longer_required(cloud, addon):
    port = new_port(cloud)
    cloud.call(cloud.server.database.write(lambda tx: tx.require_extension(port, "lone")))

    assert preview(addon, "lone")["ports"] == [port]
    addon("remove lone --open-ports")

    assert [row["required_extensions"] for row in cloud.rows(tables.ports)] == [["security_groups"]]
    assert any("lone is no longer required" in message for message in cloud.events("action"))


def test_an_add_on_that_was_rolled_back_is_named_with_a_way_out_that_works(cloud, addon, outsider):
    newer = outsider("twice") / "0002.py"
    newer.write_text(MIGRATION.format("0002", "0001", "twice_more"))
    load(cloud, "twice")
    newer.unlink()

    error = refusal(load, cloud, "twice")
    assert "newer release of the plugin twice" in error
    assert "netmuster addon remove twice" in error
    load(cloud)
    addon("remove twice --drop-data --also twice_rows --also twice_more")
    load(cloud, "twice")

    assert preview(addon, "twice")["tables"] == {"twice_rows": 0}


def test_what_is_built_in_is_no_addon_and_a_host_that_lacks_it_is_to_be_upgraded(cloud, addon, tmp_path):
    host, ids = cloud.join("a"), inhabit(cloud)
    (scoped,) = cloud.member.get(f"/subnets?subnetpool_id={ids['subnetpools']}")
    cloud.member.expect(200, "PUT", f"/routers/{ids['routers']}/add_router_interface", {"subnet_id": scoped["id"]})
    cloud.admin.update("ports", ids["ports"], {"binding:host_id": "a"})
    cloud.await_calm()

    def required():
        return {name for port in cloud.rows(tables.ports) for name in port["required_extensions"]}

    for name in (built_in := ("address_scopes", "security_groups")):
        assert name not in addon("list") + json.dumps(cloud.status())
        for options in ("--dry-run", "--open-ports", "--open-ports --drop-data --also x"):
            assert "no add-on" in refusal(addon, f"remove {name} {options}")
        cloud.admin.refused(404, "DELETE", f"/addons/{name}?open_ports=true&also=x")
    assert required() >= set(built_in)

    # With no stages it knows of no role's or guard's requirement, as in a release that had neither.
    simulated, earlier = host.simulated.host, Extensions([], tmp_path / "cleared")
    report = simulated.report
    simulated.report = lambda *found: report(*found, problems=earlier.problems(simulated.wanted))
    cloud.admin.update("ports", ids["ports"], admin_state_up=False)
    wait_for(lambda: not cloud.admin.get(f"/hosts/{host.id}")["healthy"], "its report")
    advice = (
        "Its ports that require address_scopes or security_groups are shut, as its agent is of an earlier release. "
        "Upgrade it."
    )
    of_an_addon = "extension firewall: it is not loaded, so the ports that need it are shut."
    assert cloud.admin.get(f"/hosts/{host.id}")["problems"] == [advice, of_an_addon]
    assert f"a is not healthy: {advice} {of_an_addon}" in cloud.status()["faults"]
