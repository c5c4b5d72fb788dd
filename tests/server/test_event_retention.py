import pytest

from netmuster.server.store import event_retention
from netmuster.server.store.tables import event_changes, events


@pytest.mark.parametrize(
    ("weights", "total", "most"), [([], 9, 0), ([2, 7], 9, 7), ([2, 70], 9, 7), ([1, 50, 50], 9, 4), ([5, 5], 1, 0)]
)
def test_only_the_largest_give_way(weights, total, most):
    assert event_retention.fair_limit(weights, total) == most


def test_a_busy_project_pushes_out_only_its_own_events(cloud):
    cloud.start(default={"events_per_project": 4})
    quiet, busy, admin = cloud.account("member", "quiet"), cloud.member, cloud.admin
    cloud.join("a")
    quiet.create("networks")
    admin.create("networks", project_id=quiet.project_id)
    others = admin.get("/events")
    busy.expect(201, "POST", "/networks", {"networks": [{}] * 3})
    for n, api in enumerate([busy, admin] * 3):
        api.create("networks", name=str(n), project_id=busy.project_id)

    cloud.call(event_retention.prune(cloud.server.database))

    assert [it["changes"][0]["name"] for it in busy.get("/events")] == ["2", "3", "4", "5"]
    assert admin.get("/events")[: len(others)] == others
    left = cloud.call(cloud.server.database.read(lambda tx: tx.find(event_changes)))
    assert {it["event_id"] for it in left} <= {it["id"] for it in cloud.rows(events)}
