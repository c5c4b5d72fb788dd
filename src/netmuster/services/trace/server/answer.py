"""A trace from its question to its answer."""

from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from netmuster.extensions.server import Dropped, Packet, Row, Transaction
from netmuster.extensions.server.values import Body, Text
from netmuster.services.trace.server.crossings import Stop
from netmuster.services.trace.server.ends import Ends
from netmuster.services.trace.server.sight import Sight
from netmuster.services.trace.server.walk import Walk

USUAL_SOURCE_PORT = 49152  # It is in the range from which Linux picks, and in Windows's.


class Question(Body):
    model_config = ConfigDict(str_strip_whitespace=True)

    source: Annotated[Text, Field(alias="from", min_length=1)]
    to: Annotated[Text, Field(min_length=1)]
    protocol: Literal["icmp", "tcp", "udp"] = "icmp"
    port: Annotated[int, Field(ge=1, le=65535, strict=True)] | None = None

    @model_validator(mode="after")
    def _has_a_port_if_it_can(self) -> Self:
        if (self.port is None) != (self.protocol == "icmp"):
            raise ValueError("tcp and udp need a port, and icmp takes none")
        return self


@dataclass(frozen=True, slots=True)
class Traced:
    answer: Row
    walk: Walk
    sight: Sight
    is_whole: bool  # The model has the reply come back, whatever is not yet applied.


def trace(tx: Transaction, question: Question, source_port: int = USUAL_SOURCE_PORT) -> Traced:
    caller = tx.caller
    with tx.elevated():
        ends = Ends(tx, sight := Sight(tx, caller), caller.project_id)
        source, destination = ends.find(question.source, question.to)
        ports = (source_port, question.port) if question.port else (0, 0)
        walk = Walk(tx, sight, ends, packet := Packet(question.protocol, source.address, destination.address, *ports))
        end = None
        try:
            end = walk.follow(source, destination, packet)
        except Dropped as stopped:
            dropped: Dropped | None = walk.diary.drops(stopped)
        else:
            dropped = walk.diary.drop_in_doubt()
        answer = {
            "verdict": "dropped" if dropped else "delivered",
            "summary": _of_drop(walk, dropped) if dropped else _of_delivery(walk, end),
            "decided_by": dropped and {"type": dropped.by.type, "id": dropped.by.id, "name": dropped.by.name},
            "suggestions": dropped.commands if dropped else [],
            "complete": walk.diary.is_complete,
            "warnings": walk.diary.warnings,
            "hops": walk.diary.hops,
            "live": None,
        }
    return Traced(answer, walk, sight, is_whole=end is not None)


def _of_drop(walk: Walk, dropped: Dropped) -> str:
    last = walk.diary.hops[-1]
    return f"The {last['direction']} is dropped{' on ' + last['host'] if last['host'] else ''}. {dropped}"


def _of_delivery(walk: Walk, end: Stop | None) -> str:
    assert end
    if end.is_beyond:
        return f"Nothing that can be seen from here stops it on its way to {end.packet.destination}, or its reply."
    return f"It is delivered to {walk.thing('port', end.port)}, and the reply gets back."
