"""One table of rules says who may see, use, change and delete."""

import ast
from pathlib import Path

from sqlalchemy import or_

import netmuster
from netmuster.extensions.server import Audience, Caller, access

SOURCE = Path(netmuster.__file__).parent


def reads_of_shared(path):
    """The functions, or lines outside any, that read the column or the key."""
    for top in ast.parse(path.read_text()).body:
        for node in ast.walk(top):
            match node:
                case (
                    ast.Attribute(attr="shared", value=ast.Attribute(attr="c" | "columns"))
                    | ast.Subscript(slice=ast.Constant("shared"))
                    | ast.Call(func=ast.Attribute(attr="get"), args=[ast.Constant("shared"), *_])
                    | ast.keyword(arg="shared")
                ):
                    yield f"{path.relative_to(SOURCE)}: {getattr(top, 'name', node.lineno)}"


def test_nothing_else_tests_whether_a_row_is_shared():
    servers = (path for path in SOURCE.rglob("*.py") if "server" in path.parts[len(SOURCE.parts) :])
    found = {each for path in servers if path != Path(access.__file__) for each in reads_of_shared(path)}
    assert found == {"server/networks/subnets.py: _shared"}  # A list's filter, which gives nobody access.


def test_who_may_do_what(shared_cloud):
    admin, member = shared_cloud.admin, shared_cloud.member
    own = member.create("networks")
    rows = {
        "own": ("network", own),
        "private": ("network", admin.create("networks")),
        "shared": ("network", admin.create("networks", shared=True)),
        "external": ("network", admin.create("networks", {"router:external": True})),
        "a guest on its own": ("port", admin.create("ports", network_id=own["id"])),
        "its QoS policy": ("policy", admin.create("qos/policies", project_id=member.project_id)),
    }

    def answers(tx):
        actions = ("see", "use", "change", "delete")
        return {name: " ".join(it for it in actions if tx.may(it, *asked)) for name, asked in rows.items()}

    caller = Caller("", member.project_id, frozenset({"member"}))
    assert shared_cloud.call(shared_cloud.server.database.read(answers, caller)) == {
        "own": "see use change delete",
        "private": "",
        "shared": "see use",
        "external": "see",
        "a guest on its own": "see delete",
        "its QoS policy": "see use",
    }


def test_changing_one_rule_shares_with_one_project_everywhere(cloud, monkeypatch):
    admin, friend, stranger = cloud.admin, cloud.member, cloud.account("member", "strangers")

    def shared(table, project_id):
        return or_(table.c.shared, table.c.name == f"for {project_id}")

    monkeypatch.setitem(access._RULES, Audience.SHARED, shared)
    name = f"for {friend.project_id}"
    network, subnet = admin.network_with_subnet(network={"name": name})
    qos, rule = admin.create("qos/policies", name=name), admin.create("fwaas/firewall_rules", name=name)
    uses = {
        "/ports": {"port": {"network_id": network["id"]}},
        "/networks": {"network": {"qos_policy_id": qos["id"]}},
        "/lb/pools": {"pool": {"subnet_id": subnet["id"], "protocol": "TCP", "lb_method": "SOURCE_IP"}},
        "/fwaas/firewall_policies": {"firewall_policy": {"firewall_rules": [rule["id"]]}},
    }

    for path in ("/networks", "/subnets", "/qos/policies", "/fwaas/firewall_rules"):
        assert (len(friend.get(path)), len(stranger.get(path))) == (1, 0), path
    for path, body in uses.items():
        friend.expect(201, "POST", path, body)
        stranger.refused(404, "POST", path, body)
