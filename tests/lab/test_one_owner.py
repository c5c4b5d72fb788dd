"""One machine answers for an address, also when what had it was deleted, restored or copied. Judged from packets."""

import shutil

import pytest

from netmuster.client.waiting import wait_for
from netmuster.lab import guests, processes

pytestmark = pytest.mark.slow

OUTSIDE = "198.18.0.1"
PATIENT = "[DEFAULT]\nsilent_host_time = 3600\n"


def gateway_address(router):
    return router["external_gateway_info"]["external_fixed_ips"][0]["ip_address"]


def await_one_owner(site, address):
    wait_for(lambda: site.owners("outside", OUTSIDE, address) == [1], f"one owner of {address}")
    site.await_reach("outside", address)


def kill_agent(site, host):
    site.fault(host, "kill")
    wait_for(lambda: not site.host(host)["alive"], f"{host} to count as dead")


def test_a_deleted_router_s_addresses_are_not_live_twice(start_site):
    site = start_site(PATIENT)
    api, public, ours, theirs = site.api, site.public_network(), site.network(), site.network("10.1.0.0/24")
    site.guest("a", "host3", ours)
    site.guest("b", "host3", theirs)
    router = site.router(ours, gateway=public, on="host1")
    floating = site.floating_ip(public, "a")
    site.router(theirs, gateway=public, on="host2")
    kill_agent(site, "host1")

    api.delete("floatingips", floating["id"])
    api.call("PUT", f"/routers/{router['id']}/remove_router_interface", {"subnet_id": ours["subnet"]["id"]})
    api.delete("routers", router["id"])

    address = site.floating_ip(public, "b")["floating_ip_address"]
    assert address not in (floating["floating_ip_address"], gateway_address(router))
    assert site.seen_as("outside", "b", address) == OUTSIDE
    site.router(ours, on="host2")
    wait_for(lambda: site.owners("a", "0.0.0.0", "10.0.0.1") == [1], "one gateway")

    site.heal("host1")
    same = {key: floating[key] for key in ("floating_network_id", "floating_ip_address")}
    api.create("floatingips", **same)
    assert site.owners("outside", OUTSIDE, floating["floating_ip_address"]) == [0]


def test_after_a_restore_a_host_that_is_out_of_touch_is_silenced(start_site, tmp_path):
    site = start_site(PATIENT)
    public = site.public_network()
    router = site.router(gateway=public, on="host1")
    inner = site.network()
    site.guest("witness", "host3", inner)
    site.await_calm()
    site.db("backup", tmp_path / "backup")
    site.relocate("move", "host3", resource_id=router["id"])
    forgotten = site.router(gateway=public, on="host3")
    lost_port = site.api.create("ports", network_id=inner["id"])
    site.api.call("PUT", f"/routers/{forgotten['id']}/add_router_interface", {"port_id": lost_port["id"]})
    lost_guest = site.guest("lost", "host3", inner)
    site.await_calm()
    site.fault("host3", "kill")

    site.fault("server", "kill")
    site.db("restore", tmp_path / "backup", "--force")
    site.restart("server")
    site.lab.wait_for_server()
    site.lab.wait_until_in_sync("host1", "host2")

    assert site.where(router) == "host1"
    await_one_owner(site, gateway_address(router))
    successor = site.api.create("routers", external_gateway_info={"network_id": public["id"]})
    if site.where(successor) == "host3":  # It counts as alive for a while after the start.
        site.move_router(successor, "host2")
    assert gateway_address(successor) == gateway_address(forgotten)
    wait_for(lambda: site.api.show("routers", successor["id"])["status"] == "ACTIVE", "the new router")
    await_one_owner(site, gateway_address(successor))
    assert sum(name.startswith("qrouter") for name in site.namespaces("host3")) == 2

    for heir, address in (("heir1", lost_port["fixed_ips"][0]["ip_address"]), ("heir2", lost_guest)):
        assert site.guest(heir, "host2", inner) == address
        wait_for(lambda: site.owners("witness", "0.0.0.0", address) == [1], f"{heir} alone to answer")  # noqa: B023
        site.await_reach("witness", address)


def test_a_restored_owner_that_has_rebooted_since_the_backup_does_not_wait_for_its_standby(start_site, tmp_path):
    site = start_site(PATIENT)
    router = site.router(gateway=site.public_network(), on="host1")
    site.await_calm()
    standby = site.standby(router)
    site.db("backup", tmp_path / "backup")
    site.fault("host1", "power-off")
    wait_for(lambda: site.where(router) == standby, "the takeover")
    site.heal("host1")
    site.await_calm()

    site.fault("server", "kill")
    site.fault(standby, "cut-control")
    site.db("restore", tmp_path / "backup", "--force")
    log = site.lab.layout.path("server.log")
    said = len(log.read_text())
    site.restart("server")
    site.lab.wait_for_server()
    site.lab.wait_until_in_sync("host1")

    assert site.where(router) == "host1"
    await_one_owner(site, gateway_address(router))
    assert "Waiting for the standbys" not in log.read_text()[said:]


def test_a_host_that_joined_after_the_backup_clears_its_work(start_site, tmp_path):
    site = start_site(PATIENT)
    public = site.public_network()
    site.fault("host3", "kill")
    site.api.delete("hosts", site.host("host3")["id"])
    router = site.router(gateway=public, on="host1")
    site.db("backup", tmp_path / "backup")
    shutil.rmtree(site.lab.layout.path("host3"))
    site.lab.layout.path("token").write_text(site.api.create("join_tokens", admit=True)["token"])
    site.heal("host3")
    site.relocate("move", "host3", resource_id=router["id"])
    forgotten = site.router(gateway=public, on="host3")

    site.fault("server", "kill")
    site.db("restore", tmp_path / "backup", "--force")
    site.restart("server")

    wait_for(lambda: not processes.process_of(site.lab.layout, "host3"), "host3 to be refused")
    assert site.namespaces("host3") == []
    await_one_owner(site, gateway_address(router))
    assert site.owners("outside", OUTSIDE, gateway_address(forgotten)) == [0]


def test_a_machine_whose_state_folder_was_copied_is_silenced_and_then_clears_its_work(start_site):
    site = start_site({"all": PATIENT, "host3": "[DEFAULT]\nhost = copy\n"})
    layout = site.lab.layout
    site.fault("host3", "power-off")
    site.api.delete("hosts", site.host("copy")["id"])
    router = site.router(gateway=site.public_network(), on="host1")
    kill_agent(site, "host1")

    shutil.rmtree(layout.path("host3"))
    shutil.copytree(layout.path("host1"), layout.path("host3"))
    site.heal("host3")

    assert site.namespaces("host1") == site.namespaces("host3") == [f"qrouter-{router['id']}"]
    await_one_owner(site, gateway_address(router))
    site.restart("host1")
    wait_for(lambda: site.namespaces("host1") == [], "the first machine to clear its work")
    await_one_owner(site, gateway_address(router))


def test_a_claim_closes_no_other_network_s_port_with_the_same_mac(start_site):
    site = start_site(PATIENT)
    ours, theirs = site.network(), site.network("10.1.0.0/24")
    site.guest("a", "host3", ours)
    peer = site.guest("peer", "host3", theirs)
    router = site.router(ours, on="host1")
    (interface,) = site.api.list("ports", device_id=router["id"])
    twin = site.api.create("ports", network_id=theirs["id"], mac_address=interface["mac_address"])
    guests.plug_guest(site.lab, "twin", "host1", twin, theirs["mtu"])
    guests.start_dhcp_client(site.lab, "twin")
    site.await_calm()
    kill_agent(site, "host1")

    with site.pinging("twin", peer) as lost:
        site.move_router(router, "host2")
        fenced = "nft", "list", "set", "bridge", "netmuster-claims", "fenced"
        wait_for(lambda: "elements" in site.out("host1", *fenced), "the claim to be heard")

    assert lost == []
    assert site.owners("a", "0.0.0.0", "10.0.0.1") == [1]


def test_an_old_owner_s_last_words_do_not_leave_the_bridges_pointing_at_it(site):
    public = site.public_network()
    router = site.router(gateway=public, on="host1")
    (gateway,) = site.api.list("ports", device_id=router["id"])
    address, bridge = gateway["fixed_ips"][0]["ip_address"], f"brq{public['id'][:11]}"
    site.await_calm()
    site.fault("host1", "freeze")
    site.api.update("hosts", site.host("host1")["id"], fenced=True)
    heir = wait_for(lambda: (it := site.where(router)) != "host1" and it, "the move")
    site.await_reach("outside", address)

    def entry():
        """Empty for a moment, if the takeover's last step is yet to come: it has the bridge forget the MAC."""
        return site.run(heir, "bridge", "fdb", "get", gateway["mac_address"], "br", bridge, check=False).stdout

    site.run(heir, "bridge", "fdb", "replace", gateway["mac_address"], "dev", "eth1", "master", "dynamic")

    wait_for(lambda: " dev qgh" in entry(), "its bridge to learn again where the port is")
