"""Whatever text the API accepts reaches haproxy, dnsmasq and nft as data. The real programs read the result."""

import dataclasses
import random
import subprocess
import uuid
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import unquote

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from netmuster.agent.linux.nft_script import replacement
from netmuster.model.errors import InvalidInput
from netmuster.services.dhcp.agent import dnsmasq
from netmuster.services.dhcp.agent.service import Service
from netmuster.services.dhcp.model import DhcpOption, Lease
from netmuster.services.dhcp.option_names import RESERVED
from netmuster.services.dhcp.server.options import merged
from netmuster.services.firewall.agent.ruleset import render
from netmuster.services.firewall.model import PortFirewall
from netmuster.services.lbaas.agent import pools
from netmuster.services.lbaas.agent.configuration import configuration
from netmuster.services.lbaas.agent.plan import Wiring
from tests.support.cloud import Cloud
from tests.support.inhabited import inhabit

pytestmark = pytest.mark.slow

PIECES = [*"\n\r\t \"'\\#;,{}$%()[]/:=-\u2028é", "${HOME}", "80", "200", "10.0.0.1", "::", "/0", "tag:", "accept", "a"]
TEXT = st.lists(st.sampled_from(PIECES), max_size=6).map("".join)
# About as long as the API allows, whether it were to count characters or bytes.
LONG_TEXT = st.builds(
    lambda filler, count, end: (filler * count + end)[-254:],
    st.sampled_from(["a", "é", "\U0001f600", '"', "\\"]),
    st.sampled_from([62, 126, 250, 254]),
    TEXT,
)
WORDS = [*'1bsaxé.,:/ -[]#_"\\', "300", "a.b", "10.0.0.1", "10.0.0.0/8", "::", "fd00::1", "01:02", "a" * 63, "01:" * 40]


@pytest.fixture(scope="module")
def change(tmp_path_factory):
    """Updates the one member of a collection, if the API lets it, and gives what the host then wants."""
    with closing(Cloud(tmp_path_factory.mktemp("server"))) as cloud:
        host, ids = cloud.start().join("a"), inhabit(cloud)

        def change(collection, values):
            body = {collection.rpartition("/")[2][:-1]: values}
            assert cloud.admin.request("PUT", f"/{collection}/{ids[collection]}", body).status_code in (200, 400)
            cloud.settle()
            return host.simulated.host.wanted

        yield change


def accepts(*command, text):
    done = subprocess.run(command, input=text, capture_output=True, text=True)
    assert done.returncode == 0, f"{text}\n{done.stderr}"


@settings(max_examples=40)
@example("\U0001f600" * 254, "http_method", "HEAD", "a" * 255)
@given(TEXT | LONG_TEXT, st.sampled_from(["http_method", "expected_codes"]), TEXT, TEXT)
def test_haproxy(change, tmp_path, path, key, value, cookie):
    change("lb/health_monitors", {"url_path": f"/{path}"})
    change("lb/health_monitors", {key: value})
    change("lb/vips", {"session_persistence": {"type": "APP_COOKIE", "cookie_name": "first"}})
    wanted = change("lb/vips", {"session_persistence": {"type": "APP_COOKIE", "cookie_name": cookie}})
    (balancer,) = pools.plan(wanted, Wiring(wanted)).values()

    (file := tmp_path / "haproxy.cfg").write_text(text := configuration(balancer, Path("/run"), is_rootless=True).text)

    accepts("haproxy", "-c", "-f", file, text=text)
    request, expectation, server = (line.split() for line in text.splitlines()[-3:])
    assert (len(request), len(expectation), server[0]) == (6, 4, "server")
    assert unquote(request[-1][1:-1]) == unquote(balancer.backends[0].checks[0].url_path) == unquote(f"/{path}")


def test_dnsmasq(change):
    accepted = []

    @settings(max_examples=40)
    @example("bootfile-name", "\U0001f600" * 253)
    @example("bootfile-name", "\U0001f600" * 63 + '"#"')
    @example("224", "\\" * 255)
    @given(st.sampled_from(["bootfile-name", "tftp-server", "domain-name", "224"]), TEXT | LONG_TEXT)
    def attempt(name, value):
        wanted = change("ports", {"extra_dhcp_opts": [{"opt_name": name, "opt_value": value}]})
        options = [option for lease in wanted.all(Lease).values() for option in lease.options]
        accepted.extend(it.opt_value for it in options if (it.opt_name, it.opt_value) == (name, value))
        dnsmasq_reads(options)

    attempt()

    assert len(accepted) >= 10
    assert max(len(value.encode()) for value in accepted) == 255


def test_dnsmasq_with_every_option_number():
    rng, accepted = random.Random(0), []
    numbers = [*((4, n) for n in range(1, 256)), *((6, n) for n in range(1, 70))]
    for version, number in numbers:
        for value in [*WORDS, *("".join(rng.choices(WORDS, k=rng.randint(2, 4)))[:255] for _ in range(30))]:
            with suppress(InvalidInput):
                accepted += merged([], [{"opt_name": str(number), "opt_value": value, "ip_version": version}])

    settable = {(version, number) for version, number in numbers if number not in RESERVED[version]}
    assert {(each["ip_version"], int(each["opt_name"])) for each in accepted} == settable
    # A lease time goes in another file, and a next server in IPv6 is for a port that has no IPv4.
    for_the_file = [it for it in accepted if it["ip_version"] == 4 and it["opt_name"] != "51"]
    dnsmasq_reads([DhcpOption(**it) for it in for_the_file if it["opt_name"] != "255" or ":" not in it["opt_value"]])


def dnsmasq_reads(options):
    leases = [Lease(str(uuid.uuid4()), "", "", (), (option,), False) for option in options]
    lines = dnsmasq.options(Service(None, [], {lease.id: lease for lease in leases})).split("\n")[:-1]
    assert len(lines) == len(options)
    accepts("dnsmasq", "--test", "--conf-file=-", text="".join(f"dhcp-option={line}\n" for line in lines))


@settings(max_examples=40)
@given(st.sampled_from(["protocol", "source_ip_address", "destination_ip_address", "source_port", "name"]), TEXT)
def test_nft(change, key, value):
    (firewall,) = change("fwaas/firewall_rules", {key: value}).all(PortFirewall).values()

    text = "".join(replacement("inet checked", render({"qr-1": firewall}, routes=())))

    accepts("unshare", "-rn", "nft", "--check", "-f", "-", text=text)
    assert (text.count(" accept"), text.count("counter return")) == (2, 2)


def test_haproxy_with_members_whose_ids_give_one_number(change, tmp_path):
    (balancer,) = pools.plan(wanted := change("lb/pools", {}), Wiring(wanted)).values()
    (backend,) = balancer.backends
    twins = replace(backend, members=tuple(replace(backend.members[0], id=str(uuid.UUID(int=n))) for n in (1, 2**31)))

    text = configuration(dataclasses.replace(balancer, backends=[twins]), Path("/run"), is_rootless=True).text

    (file := tmp_path / "haproxy.cfg").write_text(text)
    accepts("haproxy", "-c", "-f", file, text=text)
