"""Says of a host that it needs an upgrade, where it lacks what every host of this release has by itself."""

import re
from collections.abc import Set

from netmuster.extensions.server.collection import ExtraFields
from netmuster.extensions.server.transaction import Row, Transaction

_NOT_LOADED = re.compile(r"extension (\w+): it is not loaded, so the ports that need it are shut\.")


class EarlierRelease(ExtraFields):
    """Such a host takes a requirement that it has never heard of for an extension that it could load."""

    resource = "host"
    attributes = ()

    def __init__(self, built_in: Set[str]) -> None:
        self._built_in = built_in

    def present(self, tx: Transaction, rows: list[Row]) -> None:
        for row in rows:
            missing = {found[1]: found[0] for found in filter(None, map(_NOT_LOADED.fullmatch, row["problems"]))}
            if lacking := {name: problem for name, problem in missing.items() if name in self._built_in}:
                row["problems"] = [
                    f"Its ports that require {' or '.join(lacking)} are shut, as its agent is of an earlier release. "
                    "Upgrade it.",
                    *(each for each in row["problems"] if each not in lacking.values()),
                ]
