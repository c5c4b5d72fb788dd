"""What `netmuster port` asks of the agent: both ends of it."""

import socket
import threading
from contextlib import suppress
from typing import Any

import msgspec

from netmuster.agent.plugging.ports import Ports
from netmuster.agent.plugging.server import Refused
from netmuster.agent.plugging.wiring import Wiring
from netmuster.model.errors import NetmusterError
from netmuster.model.link import CallRefusal
from netmuster.model.local_socket import COMMAND, PATH

_SPREAD_SECONDS = 10


class _Command(msgspec.Struct, frozen=True, tag=True):
    pass


class Find(_Command, frozen=True):
    port: str


class Make(_Command, frozen=True):
    values: dict[str, Any]


class AwaitActive(_Command, frozen=True):
    port_id: str
    seconds: float


class Delete(_Command, frozen=True):
    port_id: str


class _Outcome(msgspec.Struct, frozen=True):
    wiring: Wiring | None = None
    refusal: CallRefusal | None = None


Command = Find | Make | AwaitActive | Delete


def answer(ports: Ports, text: bytes) -> bytes:
    try:
        outcome = _Outcome(_run(ports, msgspec.json.decode(text, type=Command)))
    except Refused as error:
        outcome = _Outcome(refusal=error.refusal)
    except (NetmusterError, msgspec.DecodeError) as error:
        outcome = _Outcome(refusal=CallRefusal("", str(error)))
    return msgspec.json.encode(outcome)


def _run(ports: Ports, command: Command) -> Wiring | None:
    match command:
        case Find():
            return ports.find(command.port)
        case Make():
            wiring, spread = ports.make(command.values)
            spread.wait(_SPREAD_SECONDS)
            return wiring
        case AwaitActive():
            ports.await_active(command.port_id, min(command.seconds, threading.TIMEOUT_MAX))
        case Delete():
            ports.delete([command.port_id])
    return None


def tell(command: Command) -> Wiring | None:
    """From another process of this machine."""
    outcome = None
    with socket.socket(socket.AF_UNIX) as agent, suppress(OSError, msgspec.DecodeError):
        agent.connect(PATH)
        agent.sendall(COMMAND + msgspec.json.encode(command))
        agent.shutdown(socket.SHUT_WR)
        with agent.makefile("rb") as reply:
            outcome = msgspec.json.decode(reply.read(), type=_Outcome)
    if outcome is None:
        raise NetmusterError(f"No netmuster agent answers at {PATH}. Start `netmuster agent` first.")
    if outcome.refusal:
        raise Refused(outcome.refusal)
    return outcome.wiring


def ask(command: Find | Make) -> Wiring:
    wiring = tell(command)
    assert wiring
    return wiring
