"""One table of rules says who may see, use, change and delete."""

import ast
from pathlib import Path

import netmuster
from netmuster.extensions.server import Caller, access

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
    assert found == {  # These show it, or keep it in step with the grants.
        "extensions/server/collection.py: Resource",
        "server/store/migrations/versions/0012_grants.py: upgrade",
        "services/sharing/server/policies.py: _revise_object",
        "services/sharing/server/policies.py: match_objects",
        "services/subnet_pools/server/scopes.py: Scopes",  # It refuses to clear it.
    }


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


def test_a_grant_shares_with_one_project_everywhere(cloud):
    admin, friend, stranger = cloud.admin, cloud.member, cloud.account("member", "strangers")
    (network, subnet), qos = admin.network_with_subnet(), admin.create("qos/policies")
    for type, row in (("network", network), ("qos_policy", qos)):
        grant = {"object_type": type, "object_id": row["id"], "action": "access_as_shared"}
        admin.expect(201, "POST", "/rbac-policies", {"rbac_policy": grant | {"target_tenant": friend.project_id}})
    uses = {
        "/ports": {"port": {"network_id": network["id"]}},
        "/networks": {"network": {"qos_policy_id": qos["id"]}},
        "/lb/pools": {"pool": {"subnet_id": subnet["id"], "protocol": "TCP", "lb_method": "SOURCE_IP"}},
    }

    for path in ("/networks", "/subnets", "/qos/policies"):
        assert (len(friend.get(path)), len(stranger.get(path))) == (1, 0), path
    for path, body in uses.items():
        friend.expect(201, "POST", path, body)
        stranger.refused(404, "POST", path, body)
