"""What changes cost on a network that has many subnets or ports, counted in lookups and rows."""

from netmuster.extensions.server import statements
from netmuster.extensions.server.transaction import Transaction


def test_a_subnet_does_not_cost_a_lookup_for_each_of_its_siblings(cloud, monkeypatch):
    api, find, lookups = cloud.member, Transaction.find, []

    def counting(tx, table, **equal):
        lookups.append(table.name)
        return find(tx, table, **equal)

    def cost(count):
        values = {"network_id": api.create("networks")["id"], "ip_version": 4}
        lookups.clear()
        subnets = [values | {"cidr": f"10.0.{n}.0/24"} for n in range(count)]
        api.expect(201, "POST", "/subnets", {"subnets": subnets})
        return lookups.count("subnets")

    monkeypatch.setattr(Transaction, "find", counting)
    assert 0 < cost(40) < 6 * cost(10)


def test_a_subnet_reads_no_sibling_whole(cloud, monkeypatch):
    cloud.join("a")
    values = {"network_id": cloud.member.create("networks")["id"], "ip_version": 4}
    run, counts = statements.run, []

    def counting(*arguments):
        rows = run(*arguments)
        counts.append(sum("allocation_pools" in row for row in rows))
        return rows

    monkeypatch.setattr(statements, "run", counting)
    cloud.member.expect(201, "POST", "/subnets", {"subnets": [values | {"cidr": f"10.0.{n}.0/24"} for n in range(5)]})

    assert max(counts) == 1


def test_refusing_to_take_away_what_ports_use_does_not_read_them_all(cloud, monkeypatch):
    network, subnet = cloud.admin.network_with_subnet(network={"shared": True})
    cloud.member.expect(201, "POST", "/ports", {"ports": [{"network_id": network["id"]}] * 50})
    run, counts = statements.run, []

    def counting(*arguments):
        rows = run(*arguments)
        counts.append(sum("mac_address" in row for row in rows))
        return rows

    monkeypatch.setattr(statements, "run", counting)
    cloud.admin.refused(409, "PUT", f"/networks/{network['id']}", {"network": {"shared": False}})
    cloud.admin.refused(409, "DELETE", f"/networks/{network['id']}")
    cloud.admin.refused(409, "DELETE", f"/subnets/{subnet['id']}")

    assert max(counts) == 1
