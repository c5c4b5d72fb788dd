import threading

import pytest
from sqlalchemy import text

from netmuster.client.waiting import wait_for
from netmuster.extensions import L2AgentExtension, Value, consumes
from netmuster.extensions.server import Dependency, Include, Item, Publisher, ServicePlugin, port_topic
from netmuster.model.errors import NetmusterError
from netmuster.model.wanted import Network, Port, Subnet
from netmuster.server.app.plugins import GROUP
from netmuster.server.networks.ports import Ports
from netmuster.server.store.tables import tasks
from tests.support.oracle import Oracle

pytestmark = pytest.mark.slow

LABELS = {"service_plugins": ["labels"]}


class Label(Value, frozen=True):
    kind = "label"
    text: str


class Labelling(L2AgentExtension):
    @consumes(Label)
    def handle_label(self, context, id, label):
        pass


class Labels:
    """An add-on that labels each port with its network's name and its own."""

    def __init__(self):
        self.depends_on = [Dependency("networks", self.ports_of, columns=["name"])]
        self.derived = []
        self.faults = {}  # By port, what to do in place of publishing it.

    def __call__(self, settings):
        return ServicePlugin("labels", publishers=[Publisher("label", "ports", self.publish, self.depends_on)])

    def ports_of(self, tx, network):
        return [port["id"] for port in tx.find(tx.table("port"), network_id=network["id"])]

    def publish(self, tx, port):
        self.derived.append(port["id"])
        if fault := self.faults.get(port["id"]):
            yield fault(tx)
        network = tx.get(tx.table("network"), port["network_id"])
        yield Item(port_topic(port["id"]), Label(port["id"], f"{network['name']}/{port['name']}"))


@pytest.fixture
def labels(cloud, install):
    install(GROUP, "labels", labels := Labels())
    install("netmuster.agent.l2.extensions", "labels", Labelling)
    cloud.start(default=LABELS)
    return labels


@pytest.fixture
def host(cloud, labels):
    return cloud.join("a", roles="l2", agent={"extensions": ["labels"]})


@pytest.fixture
def network(cloud, host):
    return cloud.admin.network_with_subnet(network={"name": "red"}, enable_dhcp=False)[0]["id"]


def plug(cloud, network, name):
    return cloud.admin.create("ports", {"binding:host_id": "a"}, network_id=network, name=name)["id"]


def texts(cloud, host):
    cloud.settle()
    return sorted(label.text for label in host.wanted(Label).values())


def set_aside(cloud):
    return [fault for fault in cloud.status()["faults"] if "set aside" in fault]


def test_a_value_follows_both_its_own_row_and_those_that_it_depends_on(cloud, host, network):
    one, two = plug(cloud, network, "one"), plug(cloud, network, "two")
    assert texts(cloud, host) == ["red/one", "red/two"]

    cloud.admin.update("networks", network, name="blue")
    assert texts(cloud, host) == ["blue/one", "blue/two"]
    cloud.admin.update("ports", one, name="first")
    cloud.admin.delete("ports", two)
    assert texts(cloud, host) == ["blue/first"]


def test_the_oracle_finds_a_dependency_that_is_not_declared(cloud, labels, network, monkeypatch):
    plug(cloud, network, "one")
    cloud.stop()
    oracle = Oracle(monkeypatch)

    def stale_after(name):
        cloud.start(default=LABELS).settle()
        cloud.admin.update("networks", network, name=name)
        oracle.look(cloud)
        return oracle.stale

    assert stale_after("blue") == set()
    labels.depends_on = []
    assert stale_after("green") == {"label"}


def test_a_row_is_derived_once_for_a_transaction_and_not_for_other_columns(cloud, labels, network):
    port = plug(cloud, network, "one")
    cloud.settle()
    labels.derived.clear()

    def rename_twice(tx):
        for name in ("green", "blue"):
            tx.update(tx.table("network"), {"id": network}, {"name": name})
            tx.update(tx.table("port"), {"id": port}, {"name": name})

    cloud.admin.update("networks", network, description="No label shows this.")
    cloud.settle()
    cloud.call(cloud.server.database.write(rename_twice))
    cloud.settle()

    assert labels.derived == [port]
    assert [(it["type"], it["data"]) for it in cloud.rows(tasks) if it["data_type"] == "label"] == [("PUBLISH", None)]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda tx: 1 / 0, "ZeroDivisionError"),
        (lambda tx: tx.execute(text("SELECT nothing FROM ports")), "nothing"),
        (lambda tx: Item("zone", Label(None, "")), "must be strings"),
    ],
    ids=["error", "statement", "value"],
)
def test_a_row_that_raises_keeps_its_values_and_costs_only_itself(cloud, labels, host, network, fault, cause):
    bad, _ = plug(cloud, network, "bad"), plug(cloud, network, "good")
    cloud.settle()
    labels.faults[bad] = fault

    cloud.admin.update("networks", network, name="blue")

    assert texts(cloud, host) == ["blue/good", "red/bad"]
    (named,) = set_aside(cloud)
    assert named.startswith(f"Publishing label {bad}")
    assert cause in named
    labels.faults.clear()
    wait_for(lambda: texts(cloud, host) == ["blue/bad", "blue/good"], "the retry")
    assert set_aside(cloud) == []


def test_a_host_keeps_what_a_starting_server_cannot_publish(cloud, labels, host, network):
    bad, doomed, moved = (plug(cloud, network, name) for name in ("bad", "doomed", "moved"))
    cloud.settle()
    host.stop()
    cloud.admin.update("ports", moved, {"binding:host_id": ""})
    labels.faults = dict.fromkeys((bad, doomed, moved), lambda tx: 1 / 0)

    cloud.start(default=LABELS)
    host.start()
    good = plug(cloud, network, "good")

    assert {"red/bad", "red/doomed", "red/good"} <= set(texts(cloud, host))
    assert host.wanted(Port).keys() == {bad, doomed, good}
    assert len(set_aside(cloud)) == 3
    for id in (doomed, moved):
        cloud.admin.delete("ports", id)
    assert texts(cloud, host) == ["red/bad", "red/good"]
    labels.faults.clear()
    cloud.admin.update("ports", bad, name="mended")
    assert texts(cloud, host) == ["red/good", "red/mended"]
    assert set_aside(cloud) == []


def test_a_port_is_kept_with_its_network_until_its_row_is_gone(cloud, host, network, monkeypatch):
    port = plug(cloud, network, "one")
    cloud.settle()
    monkeypatch.setattr(Ports, "publish", lambda *_: 1 / 0)

    cloud.start(default=LABELS).settle()
    assert [len(host.wanted(type)) for type in (Port, Network, Subnet, Label)] == [1, 1, 1, 1]

    cloud.admin.delete("ports", port)
    cloud.settle()
    assert [len(host.wanted(type)) for type in (Port, Network, Subnet, Label)] == [0, 0, 0, 0]


def test_status_names_only_the_first_of_many_rows_that_raise(cloud, labels, network):
    made = cloud.admin.expect(201, "POST", "/ports", {"ports": [{"network_id": network}] * 30})["ports"]
    labels.faults = {port["id"]: lambda tx: 1 / 0 for port in made}

    cloud.start(default=LABELS)

    assert len(named := set_aside(cloud)) == 11
    assert any(each.startswith("Publishing further rows") for each in named)


class Delay:
    """Faults that take their time, until `end` is called."""

    def __init__(self):
        self._ended = threading.Event()
        self.end = self._ended.set

    def of(self, seconds):
        def fault(tx):
            self._ended.wait(seconds)
            return Include("nowhere", "nothing")

        return fault


@pytest.fixture
def delay(cloud):
    """It ends before the server does, which waits for its threads."""
    yield (delay := Delay())
    delay.end()


def test_a_publisher_that_hangs_holds_up_no_other_and_catches_up(cloud, labels, host, network, delay):
    bad, doomed = plug(cloud, network, "bad"), plug(cloud, network, "doomed")
    cloud.settle()
    labels.faults[bad] = delay.of(600)

    cloud.admin.update("ports", bad, name="renamed")
    new = plug(cloud, network, "new")
    cloud.admin.delete("ports", doomed)

    assert texts(cloud, host) == ["red/bad"]
    assert host.wanted(Port).keys() == {bad, new}
    (named,) = set_aside(cloud)
    assert named.startswith("Publishing label ")
    assert "too slow" in named
    assert labels.derived.count(bad) == 2  # Once when it was made. No call is made beside the one that hangs.
    cloud.admin.update("ports", bad, name="latest")
    delay.end()
    wait_for(lambda: texts(cloud, host) == ["red/latest", "red/new"], "it to catch up")
    cloud.await_calm()


def test_a_publisher_that_hangs_stops_no_start_and_its_values_stay(cloud, labels, host, network, delay):
    port = plug(cloud, network, "one")
    cloud.settle()
    labels.faults[port] = delay.of(600)

    cloud.start(default=LABELS)
    new = plug(cloud, network, "new")

    assert texts(cloud, host) == ["red/one"]
    assert host.wanted(Port).keys() == {port, new}
    assert len(set_aside(cloud)) == 1
    delay.end()
    wait_for(lambda: texts(cloud, host) == ["red/new", "red/one"], "it to catch up")
    cloud.await_calm()


def test_a_publisher_that_is_slow_for_every_row_falls_behind_alone(cloud, labels, host, network, delay):
    body = {"ports": [{"network_id": network, "binding:host_id": "a"}] * 200}
    ports = cloud.admin.expect(201, "POST", "/ports", body)["ports"]
    wait_for(lambda: texts(cloud, host) == ["red/"] * 200, "the labels")
    labels.faults = {port["id"]: delay.of(0.1) for port in ports}

    cloud.admin.update("networks", network, name="blue", mtu=1380)

    assert "red/" in texts(cloud, host)
    assert host.wanted(Network)[network].mtu == 1380
    wait_for(lambda: {*texts(cloud, host)} == {"blue/", "red/"}, "the first rows, ahead of the rest")
    delay.end()
    wait_for(lambda: texts(cloud, host) == ["blue/"] * 200, "it to catch up")
    cloud.await_calm()


def test_many_rows_that_each_take_a_moment_hold_up_no_other(cloud, labels, host, network, delay):
    wide = cloud.admin.network_with_subnet("10.1.0.0/16", {"name": "red"}, enable_dhcp=False)[0]["id"]
    body = {"ports": [{"network_id": wide, "binding:host_id": "a"}] * 1000}
    ports = [port["id"] for port in cloud.admin.expect(201, "POST", "/ports", body)["ports"]]
    wait_for(lambda: texts(cloud, host) == ["red/"] * 1000, "the labels")
    mtus = []  # That the host had, at each row.

    def take_a_moment(tx):
        mtus.append(host.simulated.host.wanted.all(Network)[wide].mtu)
        return delay.of(0.003)(tx)

    labels.faults = dict.fromkeys(ports, take_a_moment)

    cloud.admin.update("networks", wide, name="blue", mtu=1380)

    wait_for(lambda: texts(cloud, host) == ["blue/"] * 1000, "it to catch up", 120)
    assert mtus[-1] == 1380


def test_a_publisher_that_hangs_keeps_no_snapshot_of_the_database(cloud, labels, host, network, delay):
    port = plug(cloud, network, "one")
    cloud.settle()
    labels.faults[port] = delay.of(600)
    cloud.admin.update("ports", port, name="two")
    assert texts(cloud, host) == ["red/one"]
    plug(cloud, network, "later")

    def can_reuse_space():
        with cloud.server.database.engine.connect() as connection:
            if connection.dialect.name == "sqlite":
                _, written, copied = connection.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)").one()
                return written == copied
            others = "datname = current_database() AND pid <> pg_backend_pid() AND backend_xmin IS NOT NULL"
            return not connection.exec_driver_sql(f"SELECT count(*) FROM pg_stat_activity WHERE {others}").scalar()

    wait_for(can_reuse_space, "its transaction to end")
    delay.end()
    wait_for(lambda: texts(cloud, host) == ["red/later", "red/two"], "it to catch up")


def test_a_row_that_fails_slowly_is_named_once_and_holds_up_no_other(cloud, labels, host, network, delay, caplog):
    def time_out(tx):
        delay.of(1.3)(tx)
        tx.execute(text("SELECT * FROM nowhere"))

    bad = plug(cloud, network, "bad")
    cloud.settle()
    labels.faults[bad] = time_out
    cloud.admin.update("ports", bad, name="renamed")
    plug(cloud, network, "good")

    wait_for(lambda: labels.derived.count(bad) >= 5, "some retries", 60)

    assert texts(cloud, host) == ["red/bad", "red/good"]
    assert caplog.text.count("failed, and is set aside") == 2  # The row, and its publisher for being slow.
    labels.faults.clear()
    wait_for(lambda: texts(cloud, host) == ["red/good", "red/renamed"], "the retry")
    cloud.await_calm()


@pytest.mark.parametrize(("name", "table", "words"), [("port", "ports", "taken: port"), ("x", "prots", "no table")])
def test_a_publisher_that_cannot_work_stops_the_start(cloud, install, name, table, words):
    install(GROUP, "odd", lambda _: ServicePlugin("odd", publishers=[Publisher(name, table, lambda tx, row: ())]))

    with pytest.raises(NetmusterError, match=f"plugin odd .*{words}"):
        cloud.start(default={"service_plugins": ["odd"]})
