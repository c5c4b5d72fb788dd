"""The server, as those who plug see it: something to call."""

import threading
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, Protocol

from netmuster.model.errors import NetmusterError
from netmuster.model.link import Answer, CallRefusal

AWAY = CallRefusal("ServiceUnavailable", "The agent has no link to a netmuster server.", is_passing=True)
_SILENT = CallRefusal("ServiceUnavailable", "The netmuster server does not answer.", is_passing=True)
_ANSWER_SECONDS = 15


class Refused(NetmusterError):
    def __init__(self, refusal: CallRefusal) -> None:
        super().__init__(refusal.message)
        self.refusal = refusal


@dataclass(frozen=True, slots=True)
class Pending:
    answer: Future[Answer] = field(default_factory=Future)
    spread: threading.Event = field(default_factory=threading.Event)  # Also set once it is no use waiting.

    def result(self, seconds: float = _ANSWER_SECONDS) -> Any:
        try:
            answer = self.answer.result(seconds)
        except TimeoutError:
            raise Refused(_SILENT) from None
        if answer.refusal:
            raise Refused(answer.refusal)
        return answer.result

    def give_up(self) -> None:
        if not self.answer.done():
            self.answer.set_result(Answer(0, refusal=AWAY))
        self.spread.set()


class Server(Protocol):
    def __call__(self, name: str, body: dict[str, Any], awaits_spread: bool = False) -> Pending: ...
