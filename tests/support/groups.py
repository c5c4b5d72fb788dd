"""Shorthands for the API of security groups."""

from netmuster.services.security_groups.model import REQUIREMENT


def body(collection, **values):
    return {collection.replace("-", "_")[:-1]: values}


def make(api, collection, **values):
    (made,) = api.expect(201, "POST", f"/{collection}", body(collection, **values)).values()
    return made


def new_group(api, **values):
    return make(api, "security-groups", **values)["id"]


def new_rule(api, group_id, **values):
    return make(api, "security-group-rules", **{"security_group_id": group_id, "direction": "ingress"} | values)["id"]


def refusal(api, status, method, path, **values):
    """The error's type."""
    return api.refused(status, method, path, body(path.split("/")[1], **values) if values else None)["type"]


def default_group(api):
    (group,) = api.get(f"/security-groups?name=default&project_id={api.project_id}")
    return group


def share(owner, type, id, target):
    """Returns the policy's path."""
    grant = {"object_type": type, "object_id": id, "action": "access_as_shared", "target_tenant": target.project_id}
    return "/rbac-policies/" + owner.expect(201, "POST", "/rbac-policies", {"rbac_policy": grant})["rbac_policy"]["id"]


def requiring(cloud):
    """The ids of the ports that require the hosts' filter."""
    ports = cloud.call(cloud.server.database.read(lambda tx: tx.find(tx.table("port"))))
    return {port["id"] for port in ports if REQUIREMENT in port["required_extensions"]}
