"""What ports may require that every host of this release has by itself. These are no add-ons."""

import re
from functools import cache

from netmuster.extensions.loading import built_in
from netmuster.extensions.server.collection import ExtraFields
from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.model.entries import installed

_NOT_LOADED = re.compile(r"extension (\w+): it is not loaded, so the ports that need it are shut\.")


@cache
def built_in_requirements() -> frozenset[str]:
    """As the agent's own roles and guards declare them. A server has no other use for those, so it loads them late."""
    groups = map(installed, ("netmuster.agent.roles", "netmuster.agent.builders"))
    builders = [entries[name].load() for entries in groups for name in built_in(entries)]
    of_roles = [name for each in builders for name in getattr(each, "built_in_extensions", ())]
    return frozenset([*of_roles, *(each.requirement for each in builders if hasattr(each, "requirement"))])


class EarlierRelease(ExtraFields):
    """Such a host takes a requirement that it has never heard of for an extension that it could load."""

    resource = "host"
    attributes = ()

    def present(self, tx: Transaction, rows: list[Row]) -> None:
        for row in rows:
            missing = {found[1]: found[0] for found in filter(None, map(_NOT_LOADED.fullmatch, row["problems"]))}
            if lacking := {name: problem for name, problem in missing.items() if name in built_in_requirements()}:
                row["problems"] = [
                    f"Its ports that require {' or '.join(lacking)} are shut, as its agent is of an earlier release. "
                    "Upgrade it.",
                    *(each for each in row["problems"] if each not in lacking.values()),
                ]
