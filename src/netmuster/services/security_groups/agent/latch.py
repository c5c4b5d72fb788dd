"""The table that nobody can flush. It drops guests' frames that the groups have not judged. No I/O."""

from netmuster.extensions import OPEN, SEALED
from netmuster.services.security_groups.agent import marks
from netmuster.services.security_groups.agent.judging import SIDES

TABLE = "bridge netmuster-latch"


def _chains(hook: str, sides: tuple[str, ...]) -> str:
    entry = "".join(f"{side}group {group} goto ours-{hook}; " for group in (SEALED, OPEN) for side in sides)
    # A guest's device is named after its port, unless it is a hypervisor's own tap.
    guests = (
        f"{side}group {{ {SEALED}, {OPEN} }} meta {side}{test}"
        for side in sides
        for test in ('name "tap*"', 'kind "tun"')
    )
    drops = "".join(f"{each} counter drop; " for each in guests)
    return (
        f"chain ours-{hook} {{ {marks.has(marks.JUDGED)} {marks.CLEAR} accept; {drops}}}; "
        f"chain {hook} {{ type filter hook {hook} priority 100; {entry}}}; "
    )


BODY = "".join(_chains(hook, sides) for hook, sides in SIDES.items())
