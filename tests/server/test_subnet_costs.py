"""What subnets cost on a network that has many, counted in lookups."""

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
