"""Breaks lab machines, and mends them."""

import psutil

from netmuster.client.waiting import wait_for
from netmuster.lab import processes, wiring
from netmuster.lab.lab import Lab
from netmuster.lab.layout import DATABASE, OUTSIDE
from netmuster.model.errors import NetmusterError

KINDS = ("power-off", "kill", "freeze", "cut-control", "cut-underlay", "cut-uplink")


def inflict(lab: Lab, name: str, kind: str) -> None:
    """Returns once the fault is in effect."""
    _check_name(lab, name)
    if kind not in KINDS:
        raise NetmusterError(f"There is no fault {kind!r}. Choose from {', '.join(KINDS)}.")
    if name == DATABASE and kind != "power-off":
        raise NetmusterError("The one fault of the database is power-off.")
    if name in lab.layout.api_ports and kind == "cut-uplink":
        raise NetmusterError("The server has no uplink to cut. cut-control parts it from the hosts.")
    with lab.changing() as layout:
        if kind == "power-off":
            # In this order, or its peers would see its sockets close, and its filters go before its links do.
            wiring.uncable(layout.switch, name)
            layout.machines[name].power_off()
            layout.guests = {guest: host for guest, host in layout.guests.items() if host != name}
        elif kind in ("kill", "freeze"):
            _signal(lab, name, kind)
        else:
            layout.cuts.setdefault(name, []).append(kind)
            wiring.apply_cuts(layout)


def heal(lab: Lab, name: str) -> None:
    """Undoes all of a machine's faults. It does not wait for the host to reach the server."""
    _check_name(lab, name)
    with lab.changing() as layout:
        if not layout.machines[name].is_on:
            wiring.uncable(layout.switch, name)
            lab.power_on(name)
        layout.cuts.pop(name, None)
        wiring.apply_cuts(layout)
        if process := processes.process_of(layout, name):
            process.resume()
        elif name == DATABASE:
            processes.start_database(layout)
        elif name in layout.api_ports:
            processes.start_server(layout, name)
        else:
            processes.start_agent(layout, name)


def should_serve(lab: Lab, name: str) -> bool:
    """Whether it is a server that no fault of the database holds back."""
    layout = lab.layout
    if name not in layout.api_ports or DATABASE not in layout.machines:
        return name in layout.api_ports
    database = processes.process_of(layout, DATABASE) if layout.machines[DATABASE].is_on else None
    return database is not None and database.status() != psutil.STATUS_STOPPED and not layout.cuts.get(DATABASE)


def _signal(lab: Lab, name: str, kind: str) -> None:
    process = processes.process_of(lab.layout, name)
    if process is None:
        raise NetmusterError(f"netmuster is not running on {name}.")
    if kind == "kill":
        process.kill()
        wait_for(lambda: not process.is_running(), f"{name}'s process to end", interval=0.002)
    else:
        process.suspend()
        wait_for(lambda: process.status() == psutil.STATUS_STOPPED, f"{name}'s process to stop", interval=0.002)


def _check_name(lab: Lab, name: str) -> None:
    if name not in (choices := [each for each in lab.layout.machines if each != OUTSIDE]):
        raise NetmusterError(f"{name} is neither a host nor the server. Choose from {', '.join(choices)}.")
