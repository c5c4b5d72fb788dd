"""Whatever text the API accepts reaches haproxy, dnsmasq and nft as data. The real programs read the result."""

import subprocess
from contextlib import closing
from pathlib import Path
from urllib.parse import unquote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from netmuster.agent.dhcp import dnsmasq
from netmuster.model.wanted import Lease
from netmuster.services.firewall.agent.ruleset import render
from netmuster.services.firewall.model import PortFirewall
from netmuster.services.lbaas.agent.configuration import configuration
from netmuster.services.lbaas.agent.plan import plan_balancers
from tests.support.cloud import Cloud
from tests.support.inhabited import inhabit

pytestmark = pytest.mark.slow

PIECES = [*"\n\r\t \"'\\#;,{}$%()[]/:=-\u2028é", "${HOME}", "80", "200", "10.0.0.1", "::", "/0", "tag:", "accept", "a"]
TEXT = st.lists(st.sampled_from(PIECES), max_size=6).map("".join)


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
@given(TEXT, st.sampled_from(["http_method", "expected_codes"]), TEXT, TEXT)
def test_haproxy(change, tmp_path, path, key, value, cookie):
    change("lb/health_monitors", {"url_path": f"/{path}"})
    change("lb/health_monitors", {key: value})
    change("lb/vips", {"session_persistence": {"type": "APP_COOKIE", "cookie_name": "first"}})
    wanted = change("lb/vips", {"session_persistence": {"type": "APP_COOKIE", "cookie_name": cookie}})
    (balancer,) = plan_balancers(wanted).values()

    (file := tmp_path / "haproxy.cfg").write_text(text := configuration(balancer, Path("/run"), is_rootless=True))

    accepts("haproxy", "-c", "-f", file, text=text)
    request, expectation, server = (line.split() for line in text.splitlines()[-3:])
    assert (len(request), len(expectation), server[0]) == (6, 4, "server")
    assert unquote(request[-1][1:-1]) == unquote(balancer.checks[0].url_path)


@settings(max_examples=40)
@given(st.sampled_from(["bootfile-name", "tftp-server", "domain-name", "224"]), TEXT)
def test_dnsmasq(change, name, value):
    wanted = change("ports", {"extra_dhcp_opts": [{"opt_name": name, "opt_value": value}]})
    leases = [lease for lease in wanted.all(Lease).values() if lease.options]

    lines = dnsmasq.options(dnsmasq.Service(None, [], leases)).split("\n")[:-1]

    assert len(lines) == sum(len(lease.options) for lease in leases)
    accepts("dnsmasq", "--test", "--conf-file=-", text="".join(f"dhcp-option={line}\n" for line in lines))


@settings(max_examples=40)
@given(st.sampled_from(["protocol", "source_ip_address", "destination_ip_address", "source_port", "name"]), TEXT)
def test_nft(change, key, value):
    (firewall,) = change("fwaas/firewall_rules", {key: value}).all(PortFirewall).values()

    text = render({"qr-1": firewall})

    accepts("unshare", "-rn", "nft", "--check", "-f", "-", text=f"table inet checked {{\n{text}}}\n")
    assert (text.count(" accept"), text.count("counter return")) == (2, 2)
