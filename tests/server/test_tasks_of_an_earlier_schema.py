"""A server that is still running when another migrates their database writes tasks that lack the new columns."""

from netmuster.client.waiting import wait_for
from netmuster.extensions.server.transaction import Task
from netmuster.model.wanted import Port
from netmuster.server.store.tables import ports


def test_a_task_that_lacks_a_column_still_reaches_the_hosts(cloud):
    host, (network, _) = cloud.join("a"), cloud.admin.network_with_subnet()
    on_host = {"network_id": network["id"], "binding:host_id": "a"}
    kept, doomed = (cloud.admin.create("ports", on_host)["id"] for _ in range(2))
    cloud.settle()

    def change(tx):
        for id, mac in (kept, "fa:16:3e:00:00:01"), (doomed, "fa:16:3e:00:00:02"):
            tx.note(ports, id, mac_address=mac)
            row = tx.get(ports, id)
            tx.tasks.append(Task("UPDATE", "port", {key: row[key] for key in row.keys() - {"untrusted"}}))
        tx.delete(ports, row)

    assert {kept, doomed} <= host.wanted(Port).keys()
    cloud.call(cloud.server.database.write(change))
    wait_for(lambda: doomed not in host.wanted(Port), "the deletion to reach the host", 10)
    assert host.wanted(Port)[kept].mac == "fa:16:3e:00:00:01"
