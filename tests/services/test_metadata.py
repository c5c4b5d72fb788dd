"""What the metadata proxy is told, and what is generated for it. Nothing here sends a packet."""

import asyncio
import re

import pytest

from netmuster.model.errors import NetmusterError
from netmuster.services.dhcp.agent import dnsmasq
from netmuster.services.metadata.agent.plan import Door
from netmuster.services.metadata.agent.proxy.requests import LONGEST_HEAD, Refusal, read_request
from netmuster.services.metadata.model import Instance, MetadataService

ON = {"metadata_proxy_shared_secret": "hush"}


def specs(host, noun):
    return next(stage.specs for stage in host.simulated.host.stages if stage.builder.noun == noun)


def test_it_is_off_until_there_is_a_secret_and_then_has_the_usual_address(cloud):
    host, (network, _) = cloud.join("a"), cloud.member.network_with_subnet()
    cloud.member.create("ports", network_id=network["id"], device_id="vm")
    cloud.settle()
    assert specs(host, "metadata proxy") == {}

    host.stop()
    cloud.start(default=ON)
    host.start()

    (door,) = (spec for spec in specs(host, "metadata proxy").values() if isinstance(spec, Door))
    assert [(it.address, it.port) for it in door.listeners] == [("169.254.169.254", 80)]
    assert "169.254.169.254/32,10.0.0.2" in dnsmasq.options(specs(host, "DHCP of network")[network["id"]])
    assert "hush" not in repr([host.wanted(Instance), host.wanted(MetadataService)])


def test_a_host_without_a_secret_stops_the_server_s_start(cloud):
    with pytest.raises(NetmusterError, match="nova_metadata_host needs metadata_proxy_shared_secret"):
        cloud.start(default={"nova_metadata_host": "nova.example"})


def test_a_device_id_that_is_no_header_s_value_names_no_instance(cloud):
    host, (network, _) = cloud.join("a"), cloud.member.network_with_subnet()
    for device_id in ("", "a\r\nX-Tenant-ID: other", "vm ", "é", "vm"):
        cloud.member.create("ports", network_id=network["id"], device_id=device_id)
    cloud.settle()
    assert [instance.device_id for instance in host.wanted(Instance).values()] == ["vm"]


def passed_on(sent):
    async def read():
        (guest := asyncio.StreamReader(LONGEST_HEAD)).feed_data(sent)
        guest.feed_eof()
        return (await read_request(guest)).encode({})

    try:
        return asyncio.run(read())
    except Refusal as refusal:
        return int(re.match(rb"HTTP/1.0 (\d+)", refusal.reply)[1])


@pytest.mark.parametrize(
    ("sent", "outcome"),
    [
        (b"GET /latest HTTP/1.0\n\n", b"GET /latest HTTP/1.0\r\n\r\n"),
        (b"GET / HTTP/1.1\r\nAccept: a\rX-Instance-ID: b\r\n X-Tenant-ID: c\r\n\r\n", b"GET / HTTP/1.0\r\n\r\n"),
        (b"GET / HTTP/1.1\r\nContent-Length: 5\r\n\r\nGET /", b"GET / HTTP/1.0\r\n\r\n"),
        (b"GET /a\rX-Instance-ID:b HTTP/1.1\r\n\r\n", 400),
        (b"\r\n", 400),
        (b"TRACE / HTTP/1.1\r\n\r\n", 405),
        (b"POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n", 411),
        (b"POST / HTTP/1.1\r\nContent-Length: 65537\r\n\r\n", 413),
        (b"GET / HTTP/1.1\r\n" + b"A: b\r\n" * 3000 + b"\r\n", 431),
        (b"GET /" + b"a" * 9000, 431),
    ],
    ids=range(10),
)
def test_a_request_is_written_anew_or_refused(sent, outcome):
    assert passed_on(sent) == outcome
