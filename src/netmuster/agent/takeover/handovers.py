"""This host's part in planned moves: packing what a role knows of open connections, and unpacking it."""

import base64
import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from netmuster.extensions.agent.role import Role
from netmuster.extensions.agent.step import Step
from netmuster.model.link import Status
from netmuster.model.state import WantedState
from netmuster.model.wanted import Handover


class Handovers(Step[Handover]):
    """The last builder, so that a report from it also says that this host has nothing else to do."""

    noun = "handover"
    consumes = (Handover,)

    def __init__(self, roles: Sequence[Role[Any]]) -> None:
        self._roles = {role.kind.agent_type: role for role in roles}
        self._answers: dict[Handover, str] = {}
        self._sent: dict[str, set[str]] = {}

    def plan(self, wanted: WantedState) -> Mapping[str, Handover]:
        specs = wanted.all(Handover)
        # In place, since an `ensure` may be about to add to them.
        for outdated in [spec for spec in list(self._answers) if specs.get(spec.id) != spec]:
            del self._answers[outdated]
        for id in set(self._sent).difference(specs):
            del self._sent[id]
        return {id: spec for id, spec in specs.items() if spec.task != "wait"}

    def ensure(self, id: str, spec: Handover) -> None:
        if spec in self._answers:
            return
        role, news = self._roles.get(spec.agent_type), []
        if role and spec.task == "unpack":
            role.take_over(spec.resource_id, _unpack(spec.state))
        elif role:
            state, sent = role.hand_over(spec.resource_id, is_last=spec.task == "pack the rest"), self._sent.get(id, ())
            news, self._sent[id] = [line for key, line in state.items() if key not in sent], set(state)
        self._answers[spec] = base64.b64encode(zlib.compress("\n".join(news).encode(), 1)).decode() if news else ""

    def statuses(self, spec: Handover) -> Iterator[Status]:
        yield Status(Handover.kind, spec.id, spec.step, "ACTIVE", data={"state": self._answers.get(spec, "")})


def _unpack(state: str) -> list[str]:
    return zlib.decompress(base64.b64decode(state)).decode().splitlines() if state else []
