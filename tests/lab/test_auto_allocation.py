import pytest

from tests.support.cloud import run_program

pytestmark = pytest.mark.slow


def test_a_guest_on_an_auto_allocated_topology_reaches_outside(start_site):
    site = start_site(hosts=1)

    def openstack(command, cloud="netmuster"):
        result = run_program("openstack", *command.split(), clouds=site.lab.clouds_file, cloud=cloud)
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()

    site.public_network()
    openstack("network set public --default")
    openstack("subnet pool create guests --share --default --pool-prefix 10.8.0.0/16 --default-prefix-length 24")
    assert openstack("network auto allocated topology create --check-resources -f value", "netmuster-demo") == "pass"

    network_id = openstack("network auto allocated topology create -f value -c id", "netmuster-demo")

    assert site.guest("alice", "host1", site.api.show("networks", network_id)).startswith("10.8.0.")
    (router,) = site.api.list("routers")
    (gateway,) = router["external_gateway_info"]["external_fixed_ips"]
    assert site.seen_as("alice", "outside", "198.18.0.1") == gateway["ip_address"]

    site.api.delete("ports", site.api.find("ports", "alice")["id"])
    openstack("network auto allocated topology delete", "netmuster-demo")
    site.settle()
    assert site.namespaces("host1") == []
