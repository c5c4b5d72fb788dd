"""Which hosts a successor tells of which of its ports. No I/O."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from netmuster.agent.overlay.plan import Segment
from netmuster.model.grants import mark_of
from netmuster.model.wanted import Port


class Notices:
    """Of each port that it stood by for and now serves, while an earlier owner has yet to confirm."""

    def __init__(self) -> None:
        self._predecessors: dict[str, str] = {}  # By token, the address of the host that it stood by for.

    def review(
        self, standing_by: Mapping[str, str], served: Iterable[Port], segments: Mapping[str, Segment]
    ) -> dict[str, list[str]]:
        """By address, the marks to send. `standing_by` has, by token, the address of each standby's owner."""
        promoted = [port for port in served if port.claims and port.token in self._predecessors]
        self._predecessors = {port.token: self._predecessors[port.token] for port in promoted} | dict(standing_by)
        marks = defaultdict[str, list[str]](list)
        for port in promoted:
            peers = segments[port.network_id].peers if port.network_id in segments else ()
            mark = mark_of(port.token)
            for address in {self._predecessors[port.token], *peers}:
                marks[address].append(mark)
        return marks
