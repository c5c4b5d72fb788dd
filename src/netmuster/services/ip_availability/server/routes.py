"""The routes under /network-ip-availabilities.

They are no collection, since `ip_version` changes what a member holds, and only the page that is asked for is counted.
"""

import re
from collections.abc import Iterator, Sequence
from urllib.parse import urlencode

from sqlalchemy import ColumnElement, exists, select

from netmuster.extensions.server import Access, BadRequest, Call, InvalidInput, Route, Row
from netmuster.services.ip_availability.server.counting import availabilities

_PATH, _PLURAL = "/network-ip-availabilities", "network_ip_availabilities"
_COLUMNS = {"network_id": "id", "network_name": "name", "project_id": "project_id", "tenant_id": "project_id"}
_PARAMETERS = (*_COLUMNS, "ip_version", "fields", "verbose", "limit", "marker", "sort_key", "sort_dir")
_LONGEST_PAGE = 100_000


def availability_routes() -> list[Route]:
    admin = Access.ADMIN
    return [
        Route("GET", _PATH, _list, admin, "List networks' use of addresses", parameters=_PARAMETERS, lists=True),
        Route("GET", f"{_PATH}/{{network_id}}", _show, admin, "Show a network's use of addresses"),
    ]


def _show(call: Call) -> Row:
    (found,) = availabilities(call.tx, [call.tx.load("network", call.path["network_id"])])
    return {"network_ip_availability": found}


def _list(call: Call) -> Row:
    if unknown := call.query.keys() - set(_PARAMETERS):
        raise BadRequest("HTTPBadRequest", f"{sorted(unknown)} is invalid attribute for filtering")
    versions, limit = [int(it) for it in _choices(call, "ip_version", ("4", "6"))], _limit(call)
    networks = _networks(call, versions, limit or _LONGEST_PAGE + 1)
    if len(networks) > _LONGEST_PAGE:
        raise BadRequest(f"This list has over {_LONGEST_PAGE} members. Filter it, or page it with limit.")
    members = availabilities(call.tx, networks, versions or (4, 6))
    if fields := set(call.query.get("fields", ())) - {""}:
        members = [{key: each[key] for key in each if key in fields} for each in members]
    return {_PLURAL: members} | ({f"{_PLURAL}_links": list(_links(call, networks))} if limit else {})


def _networks(call: Call, versions: Sequence[int], limit: int) -> list[Row]:
    networks, subnets = call.tx.table("network"), call.tx.table("subnet")
    _choices(call, "sort_key", ("network_id",))
    descends = _choices(call, "sort_dir", ("asc", "desc"))[:1] == ["desc"]
    conditions: list[ColumnElement[bool]] = [
        networks.c[column].in_([it.lower() for it in call.query[key]] if column == "id" else call.query[key])
        for key, column in _COLUMNS.items()
        if key in call.query
    ]
    if versions:
        conditions.append(exists().where(subnets.c.network_id == networks.c.id, subnets.c.ip_version.in_(versions)))
    if marker := _only(call, "marker").lower():
        conditions.append(networks.c.id < marker if descends else networks.c.id > marker)
    chosen = select(*networks.c["id", "name", "project_id"]).where(*conditions)
    return call.tx.rows(chosen.order_by(networks.c.id.desc() if descends else networks.c.id).limit(limit))


def _links(call: Call, networks: Sequence[Row]) -> Iterator[Row]:
    """Also after a short page: a client that finds no link makes one from the last `id`, and these have none."""
    if networks:
        yield {"rel": "next", "href": f"{call.url}?{urlencode({**call.query, 'marker': networks[-1]['id']}, True)}"}


def _choices(call: Call, key: str, allowed: Sequence[str]) -> list[str]:
    if wrong := set(given := call.query.get(key, [])).difference(allowed):
        raise InvalidInput(f"{key} must be {' or '.join(allowed)}, not '{min(wrong)[:80]}'.")
    return given


def _limit(call: Call) -> int:
    if not re.fullmatch(r"[0-9]{1,6}", text := _only(call, "limit") or "0") or int(text) > _LONGEST_PAGE:
        raise InvalidInput(f"limit must be a whole number from 0 to {_LONGEST_PAGE}, not '{text[:80]}'.")
    return int(text)


def _only(call: Call, key: str) -> str:
    text, *others = set(call.query.get(key, [""]))
    if others:
        raise BadRequest("HTTPBadRequest", f"A query may have only one {key}.")
    return text
