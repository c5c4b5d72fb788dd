"""Reports the problems of hosts and of work, in the transaction that learns of them, so that none is too brief."""

import re
from collections.abc import Iterator

from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.server.fleet import health
from netmuster.server.scheduling.troubles import fails_everywhere, newly_failing_or_mended
from netmuster.server.store import problems
from netmuster.server.store.nouns import opening_noun
from netmuster.server.store.problems import Problem
from netmuster.server.store.tables import nsdb_hosts, tunnel_zone_hosts, workloads

RESTART_SECONDS = 30  # A program that has just started has yet to find its problems again.
_NUMBER = re.compile(r"(?<![\w.:-])\d+([.,]\d+)?(?![\w:-]|\.\d)")  # But no part of a name, an id or an address.


def without_numbers(text: str) -> str:
    """A problem is the same one when a count or a time in its text has changed."""
    return _NUMBER.sub("#", text)


def on_host_change(tx: Transaction, before: Row | None, after: Row | None) -> None:
    if after is None:
        return
    # A new link also covers what a host had before its server kept problems.
    known = before if before and before["connection"] == after["connection"] else None
    grace = RESTART_SECONDS if before and before["run_id"] != after["run_id"] else 0
    own = _keys(after)
    if own != _keys(known) or own != _keys(before):
        problems.report(tx, f"host {after['id']}", _of_host(after), grace)
    if before and before["interfaces"] != after["interfaces"]:
        for membership in tx.find(tunnel_zone_hosts, host_id=after["id"]):
            _report_address(tx, after, membership["ip_address"])
    for id in sorted(newly_failing_or_mended(before, after) | newly_failing_or_mended(known, after)):
        problems.report(tx, f"work {id} on host {after['id']}", _of_work_on(tx, id, after), grace)


def on_membership_change(tx: Transaction, before: Row | None, after: Row | None) -> None:
    _report_address(tx, tx.get(nsdb_hosts, (after or before or {})["host_id"]), after["ip_address"] if after else None)


def on_trouble_change(tx: Transaction, before: Row | None, after: Row | None) -> None:
    id, blame = (after or before or {})["id"], after["blame"] if after else None
    if after and bool(blame) == bool(before and before["blame"]):
        return
    found = []
    if blame and (work := _work(tx, id)):
        title, budget = work
        found = [Problem("", title, f"It {fails_everywhere(blame)}", budget, resource_id=id, kind="breakage")]
    problems.report(tx, f"work {id}", found)


def _keys(host: Row | None) -> set[str]:
    return {each.key for each in _of_host(host)} if host else set()


def _of_host(host: Row) -> Iterator[Problem]:
    id, name = host["id"], host["name"]
    yield from (Problem(without_numbers(it), name, it, name, id) for it in health.agent_problems(host))
    yield from (Problem(it, name, it, f"the uplinks of {name}", id) for it in health.uplink_problems(host))


def _report_address(tx: Transaction, host: Row, address: str | None) -> None:
    id, name = host["id"], host["name"]
    found = (Problem("", name, it, f"the address of {name}", id) for it in health.address_problems(host, address))
    problems.report(tx, f"address of host {id}", found)


def _of_work_on(tx: Transaction, id: str, host: Row) -> Iterator[Problem]:
    """They are on its project's budget, since its owner may be the cause."""
    failures = [each for each in host["condition"].get("failures", ()) if each["work_id"] == id]
    if failures and (work := _work(tx, id)):
        title, budget = work
        for each in failures:
            yield Problem(each["extension"] or "", f"{title} on {host['name']}", each["text"], budget, host["id"], id)


def _work(tx: Transaction, id: str) -> tuple[str, str] | None:
    """Its title and its budget, unless it is gone or its plugin is switched off."""
    workload = tx.first(workloads, id=id)
    if workload is None or (resource := workload["resource"]) not in tx.registry.collections:
        return None
    row = tx.first(tx.table(resource), id=id)
    return (f"{opening_noun(tx, resource)} {row['name'] or id}", f"project {row.get('project_id')}") if row else None
