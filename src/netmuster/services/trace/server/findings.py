"""What the hosts' reports on a probe add up to. No I/O."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile

from netmuster.extensions.server import Row
from netmuster.services.trace.model import RESET, Report, Sighting
from netmuster.services.trace.server.checkpoints import Checkpoint, Plan


@dataclass(frozen=True, slots=True)
class Findings:
    plan: Plan
    reports: Mapping[str, Report]  # By host, of those that are looking out.

    def is_seen(self, point: Checkpoint) -> bool:
        return any(map(point.fits, self._sightings(point)))

    def _sightings(self, point: Checkpoint) -> Sequence[Sighting]:
        return self.reports.get(point.host_id, Report()).sightings

    def unanswered(self) -> tuple[Checkpoint, bool] | None:
        """If the probe waits for its next hop's MAC: the last point of the question, and whether it was answered."""
        first, *rest = self.plan.checkpoints[self.reached :]
        if not (first.is_start and first.next_hop) or any(map(first.fits_answer, self._sightings(first))):
            return None
        crossing = [first, *takewhile(lambda it: not it.is_start and it.next_hop == first.next_hop, rest)]
        asked = [each for each in crossing if any(map(each.fits_question, self._sightings(each)))]
        return (asked[-1], any(map(asked[-1].fits_answer, self._sightings(asked[-1])))) if asked else None

    @property
    def reached(self) -> int:
        """How many checkpoints it has come by."""
        return max((n + 1 for n, each in enumerate(self.plan.checkpoints) if self.is_seen(each)), default=0)

    @property
    def is_through(self) -> bool:
        return self.reached == len(self.plan.checkpoints)

    @property
    def is_refused(self) -> bool:
        last = self.plan.checkpoints[-1]
        return any(last.fits(each) and each.about == RESET for each in self._sightings(last))

    @property
    def is_seen_everywhere(self) -> bool:
        return all(map(self.is_seen, self.plan.checkpoints))

    @property
    def of_sender(self) -> Report | None:
        return self.reports.get(self.plan.checkpoints[0].host_id)

    @property
    def is_unsent(self) -> bool:
        return self.of_sender is None or bool(self.of_sender.failure) or self.of_sender.is_unanswered

    def is_watched(self, point: Checkpoint) -> bool:
        return point.host_id in self.reports and not self.reports[point.host_id].failure


def concluded(answer: Row, findings: Findings, smaller: Findings | None = None) -> Row:
    """The trace's answer, with what its probe found. `smaller` is of a second one, if the first was lost."""
    plan, points = findings.plan, findings.plan.checkpoints
    sightings = [
        {
            "direction": "reply" if each.is_reply else "request",
            "host": each.host,
            "text": each.text,
            "seen": findings.is_seen(each) if findings.is_watched(each) else None,
        }
        for each in points
        if not findings.is_unsent
    ]
    verdict, summary = _verdict(findings, smaller)
    answer = answer | {
        "live": answer["live"] | {"status": "DONE", "verdict": verdict, "summary": summary, "sightings": sightings}
    }
    if not plan.is_whole or verdict is None or (verdict == answer["verdict"] == "dropped"):
        return answer
    waiting = None if findings.is_through else findings.unanswered()
    last = waiting[0] if waiting else points[max(findings.reached - 1, 0)]
    host = last.host and not last.place and {"type": "host", "id": last.host_id, "name": last.host}
    decided_by = (host or last.port) if verdict == "dropped" else None
    return answer | {"verdict": verdict, "summary": summary, "decided_by": decided_by, "suggestions": []}


def _verdict(findings: Findings, smaller: Findings | None) -> tuple[str | None, str]:
    """None where the probe shows neither."""
    plan, points, reached = findings.plan, findings.plan.checkpoints, findings.reached
    if (report := findings.of_sender) is None or report.failure:
        cause = f": {report.failure}" if report else ", as its host's agent is down, busy or of an earlier release."
        return None, "No probe was sent" + (cause if points[0].host else ". Try again, or ask an administrator.")
    if report.is_unanswered:
        return "dropped", f"No probe was sent, as nobody answered when asked who has {plan.probe.next_hop}."
    if not reached:
        return None, "The probe was not seen at all, not even at its own port."
    last = points[reached - 1]
    where = ("The probe's reply" if last.is_reply else "The probe") + f" was last seen {_where(last)}"
    if plan.is_last_barred and findings.is_through:
        return None, f"{where}, which it should not have reached. A host does not have the rules that it was told."
    if not plan.is_whole:
        return "dropped", f"{where}."
    if findings.is_through:
        if findings.is_refused:
            return (
                "delivered",
                f"The way is open, but the connection was refused: nothing listens on port {plan.probe.port}.",
            )
        if last.is_reply:
            return "delivered", f"A probe of {plan.probe.size} bytes got through, and its reply came back."
        return ("delivered" if last.is_outgoing else None), f"{where}. No reply is awaited to UDP."
    return _cause_of_loss(findings, smaller, where)


def _cause_of_loss(findings: Findings, smaller: Findings | None, where: str) -> tuple[str | None, str]:
    points, reached = findings.plan.checkpoints, findings.reached
    if smaller and smaller.reached > reached:
        size = findings.plan.probe.size
        return "dropped", f"{where}. A small one got further than this one of {size} bytes: an MTU is too low."
    last, cause = points[reached - 1], f"{where}, though the trace finds no cause."
    if waiting := findings.unanswered():
        last, is_answered = waiting
        cause = f"{where}, which waits to hear who has {last.next_hop}. That question was last seen {_where(last)}."
        if is_answered:
            return "dropped", f"{cause} It was answered, and the answer was lost on its way back."
    for following in points[points.index(last) + 1 :][:1]:
        if not findings.is_watched(following):
            return None, f"{where}. The agent of {following.host or 'the next host'} did not look out for it."
    return "dropped", f"{cause} {last.suspects}"


def _where(point: Checkpoint) -> str:
    return f"{point.text} on {point.host}" if point.host and point.place else point.text
