"""Whether an application credential's access rules let a request through."""

from collections.abc import Sequence

from netmuster.extensions.server.api_root import ApiRoot
from netmuster.extensions.server.transaction import Caller
from netmuster.model.errors import Unauthorized


def check(caller: Caller, method: str, parts: Sequence[str], root: ApiRoot | None = None) -> None:
    """`parts` are those of the path, as it is routed. A rule's path starts at its service's endpoint."""
    if (rules := caller.access_rules) is None:
        return
    service = "identity" if parts[1:2] == ["v3"] else "network"
    if root:
        service, parts = root.service_type, ["", *parts[2:]]
    own = (rule for rule in rules if (rule.service, rule.method) == (service, method))
    if not any(_fits(rule.path.rstrip("/").split("/"), parts) for rule in own):
        # 401, as from every service behind Keystone.
        raise Unauthorized(f"No access rule of the application credential allows this {method} of the {service} API.")


def _fits(pattern: Sequence[str], parts: Sequence[str]) -> bool:
    """`*` and `{name}` stand for one part, and `**` for one or more."""
    taken = {0}  # How many parts the pattern so far may have used up.
    for want in pattern:
        if want == "**":
            taken = set(range(min(taken, default=len(parts)) + 1, len(parts) + 1))
        else:
            is_any = want == "*" or (want.startswith("{") and want.endswith("}"))
            taken = {n + 1 for n in taken if n < len(parts) and (is_any or parts[n] == want)}
    return len(parts) in taken
