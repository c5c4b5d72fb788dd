"""From wanted state to the hosts that this one probes, asks, answers and listens for. No I/O."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from netmuster.agent.takeover.takeovers import Announced
from netmuster.model.grants import Grant, Heir, Panel, Standby, Witness
from netmuster.model.state import WantedState
from netmuster.model.wanted import Endpoint, Port, Watch


@dataclass(frozen=True, slots=True)
class Circle:
    """All by id."""

    probed: Collection[str] = ()
    witnesses: Mapping[str, Collection[str]] = field(default_factory=dict)  # By each owner that it holds grants for.
    panel: Collection[str] = ()
    standbys: Collection[str] = ()  # Those that may ask it.


def circle_of(wanted: WantedState) -> Circle:
    """It probes those that the server names, and the owners of its standbys."""
    id, grants, witnesses = wanted.host_id, wanted.all(Grant), defaultdict[str, list[str]](list)
    watch, panel = wanted.all(Watch).get(id), wanted.all(Panel).get(id)
    for each in wanted.all(Witness).values():
        witnesses[each.of].append(each.host_id)
    backed = [port for port in wanted.told(Port).values() if port.is_standby]
    untaken = (port for port in wanted.service_ports() if port.standby_for and port.id in grants)
    return Circle(
        probed={*(watch.addresses if watch else ()), *(str(port.standby_for) for port in backed)},
        witnesses={str(port.standby_for): witnesses[str(port.standby_for)] for port in untaken},
        panel=panel.host_ids if panel else (),
        standbys=wanted.all(Standby).keys(),
    )


def awaited_heirs(wanted: WantedState) -> set[Announced]:
    """Those that have yet to be heard of."""
    endpoints = wanted.all(Endpoint)
    heirs = (it for it in wanted.all(Heir).values() if it.id in endpoints and endpoints[it.id].host_id != it.host_id)
    return {(heir.host_id, heir.mark) for heir in heirs}
