"""The stock client's commands for quotas and IP availability."""

import pytest

from tests.cli.test_openstack_identity import tell

pytestmark = pytest.mark.slow


def test_quotas_and_ip_availability(cloud):
    network, _ = cloud.member.network_with_subnet(network={"name": "net"}, enable_dhcp=False)
    cloud.member.create("ports", network_id=network["id"])
    listed = "quota list --network -f value -c Networks -c Routers"
    story = [
        (listed, ""),
        ("!quota set --networks 0 demo", "uses 1 of network"),
        ("quota set --networks 0 --force demo", ""),
        ("quota set --routers -1 --ports 7 --router-routes 9 demo", ""),
        (listed, "0 -1"),
        ("!network create --project demo more", "Quota exceeded"),
        ("?quota show demo -f value", "ports 7"),
        ("?quota show --network --usage demo -f value", "ports 7 1 0"),
        ("?quota show --network --default demo -f value", "routers 20"),
        ("quota delete --network demo", ""),
        (listed, ""),
        ("ip availability list --project demo -f value", f"{network['id']} net 253 1 254 253 1 1"),
        ("ip availability show net -f value -c used_ips", "1"),
    ]

    tell(story, cloud.clouds_file)
