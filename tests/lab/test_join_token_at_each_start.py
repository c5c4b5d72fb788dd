"""A real agent that is given its token at every start, as by its unit."""

import pytest

from netmuster.client.waiting import wait_for
from netmuster.lab import faults
from netmuster.lab.layout import underlay_address
from netmuster.server.transport import tls

pytestmark = pytest.mark.slow


def test_the_token_neither_breaks_a_host_nor_readmits_it(start_site, tmp_path):
    site = start_site({"server": "[ssl]\n"}, hosts=1)
    site.fault("host1", "kill")
    (settings := tmp_path / "agent.ini").write_text("[DEFAULT]\nhost = unit\n")
    site.api.delete("hosts", site.host("host1")["id"])
    token = site.api.create("join_tokens", admit=True, uses=3)["token"]

    def agent(token):
        program = "netmuster", "agent", "--state-dir", tmp_path / "agent", "--config-file", settings
        return "env", f"NETMUSTER_JOIN={token}", *program

    def link_once(token):
        with site.background("host1", *agent(token)):
            (host,) = wait_for(lambda: site.api.list("hosts", in_sync=True, member=True), "the host to be in sync")
        wait_for(lambda: not site.api.show("hosts", host["id"])["alive"], "the host to be gone")
        return host

    def restart_server(line):
        with (tmp_path / "server.ini").open("a") as file:
            print(line, file=file)
        site.fault("server", "kill")
        faults.heal(site.lab, "server")
        site.lab.wait_for_server()

    host, own = link_once(token), tls.new_authority()
    (tmp_path / "ca.pem").write_text(tls.certificate_of(own))
    (tmp_path / "own.pem").write_bytes(tls.new_server_certificate(own, [underlay_address("server")]))
    for line in (f"ca_file = {tmp_path}/ca.pem", f"cert_file = {tmp_path}/own.pem"):
        restart_server(line)
        assert link_once(token)["id"] == host["id"]

    site.api.delete("hosts", host["id"])
    assert "retired" in site.run("host1", *agent(token), check=False).stderr
    assert site.api.list("hosts") == []
    assert link_once(site.api.create("join_tokens", admit=True)["token"])["id"] == host["id"]
