"""Hypothesis, against the query grammar, address allocation and the link."""

import json
from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.parse import urlencode

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from websockets.exceptions import ConnectionClosed

from netmuster.model import link
from netmuster.server.api.query import CONTROL_KEYS, TAG_KEYS
from netmuster.server.store import tables
from tests.support.inhabited import LISTS, inhabit
from tests.support.raw_link import raw_link

pytestmark = pytest.mark.slow

ODD = ["", "true", "0", "-1", "1", "asc", "desc", "null", "9" * 30, "\0", "%", "ip_address=10.0.0.1", "a,b", "1e999"]
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text() | st.sampled_from(ODD),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3),
    max_leaves=4,
)


@pytest.fixture(scope="module")
def inhabited(shared_cloud):
    shared_cloud.join("a")
    inhabit(shared_cloud)
    return shared_cloud


@settings(max_examples=300)
@given(st.sampled_from([*LISTS, "events", "placements"]), st.data())
def test_any_query_is_answered_or_refused(inhabited, collection, data):
    everything = inhabited.admin.get(f"/{collection}")
    words = sorted(everything[0])
    values = st.sampled_from(ODD) | st.sampled_from(words) | st.text()
    query = data.draw(st.lists(st.tuples(st.sampled_from([*CONTROL_KEYS, *TAG_KEYS, *words]), values), max_size=3))

    reply = inhabited.admin.request("GET", f"/{collection}?{urlencode(query)}")

    assert reply.status_code in (200, 400, 404), reply.text


@settings(max_examples=25)
@given(st.sampled_from(["10.0.0.0/29", "223.255.255.248/29", "fd00::/125"]), st.lists(st.integers(-3, 9), max_size=14))
def test_addresses_are_unique_and_run_out_only_when_none_is_free(inhabited, cidr, steps):
    """A step asks for that address of the subnet. -1 and -2 ask for any, and -3 deletes the oldest port."""
    admin, held = inhabited.admin, {}
    network, subnet = admin.network_with_subnet(cidr, enable_dhcp=False)
    ((first, last),) = [map(ip_address, (pool["start"], pool["end"])) for pool in subnet["allocation_pools"]]
    pool = {str(address) for address in ip_network(cidr) if first <= address <= last}
    for step in steps:
        if step == -3:
            if held:
                admin.delete("ports", held.pop(next(iter(held))))
            continue
        asked = {"ip_address": str(ip_network(cidr)[0] + step)} if step >= 0 else {"subnet_id": subnet["id"]}
        reply = admin.request("POST", "/ports", {"port": {"network_id": network["id"], "fixed_ips": [asked]}})
        choices = ({asked["ip_address"]} if step >= 0 else pool) - held.keys()
        if reply.ok:
            port = reply.json()["port"]
            address = port["fixed_ips"][0]["ip_address"]
            assert address in choices
            assert ip_address(address) in ip_network(cidr)
            held[address] = port["id"]
        else:
            assert (reply.status_code in (400, 409), choices & pool) == (True, set()), reply.text


def _spoilt(value, data):
    """With one part, at any depth, replaced by anything."""
    if isinstance(value, dict | list) and value and data.draw(st.integers(0, 5)):
        key = data.draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
        value[key] = _spoilt(value[key], data)
        return value
    return data.draw(ANY_JSON)


@pytest.fixture(scope="module")
def liar(inhabited):
    host = inhabited.join("liar")
    network = inhabited.admin.create("networks")
    inhabited.admin.create("ports", {"binding:host_id": "liar"}, name="liar's", network_id=network["id"])
    host.die()
    return host


@settings(max_examples=150)
@given(st.data())
def test_no_message_from_a_host_hurts_the_server(inhabited, liar, caplog, data):
    (port,) = [row for row in inhabited.rows(tables.ports) if row["name"] == "liar's"]
    status = {"kind": "port", "id": port["id"], "epoch": port["epoch"], "state": "ERROR", "reason": "", "data": {}}
    messages = [
        json.loads(link.encode(liar.simulated.link.latest.facts)),
        {"type": "beat", "clock": 1, "backlog": 1, "is_stuck": False},
        {"type": "hearing", "heard": [liar.id], "lost": [liar.id]},
        {"type": "applied", "revision": ["", 1], "statuses": [status]},
    ]
    message = _spoilt(messages[data.draw(st.integers(0, 3))], data)

    with raw_link(inhabited, liar) as raw, suppress(ConnectionClosed):
        raw.receive()
        raw.socket.send(json.dumps(message).encode())
        raw.socket.send(b"the end")
        while True:
            raw.receive()

    for path in ("/agents", "/hosts", "/status", "^/metrics"):
        assert inhabited.admin.request("GET", path).ok
    assert [record.message for record in caplog.records if record.levelname == "ERROR"] == []
