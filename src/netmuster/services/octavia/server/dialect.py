"""Where Octavia's API is, and how its versions, errors and queries differ from the network API's."""

from collections.abc import Mapping

from netmuster.extensions.server import ApiError, ApiRoot, InvalidInput, Row

_NEWEST = 29  # Clients look here before they send tags, timeouts, allowed_cidrs, additional_vips or vip_sg_ids.


def _index(url: str) -> Row:
    """The oldest first, since some clients take the last for the newest."""
    links = [{"rel": "self", "href": url}]
    statuses = {n: "CURRENT" if n == _NEWEST else "SUPPORTED" for n in range(_NEWEST + 1)}
    return {"versions": [{"id": f"v2.{n}", "status": status, "links": links} for n, status in statuses.items()]}


def _error(error: ApiError) -> tuple[int, Row]:
    status = 403 if error.type == "OverQuota" else error.status
    return status, {"faultcode": "Server" if status >= 500 else "Client", "faultstring": str(error), "debuginfo": None}


def _query(given: Mapping[str, list[str]]) -> Mapping[str, list[str]]:
    """Here lists may have commas, `sort=name:desc` is a key with its direction, and a direction may be left out."""
    listed = {key: ",".join(given[key]).split(",") for key in given.keys() & {"fields", "sort", "sort_key", "sort_dir"}}
    query = {**given, **listed}
    if pairs := [each.partition(":") for each in query.pop("sort", ())]:
        if query.keys() & {"sort_key", "sort_dir"}:
            raise InvalidInput("Give either sort, or sort_key and sort_dir.")
        query |= {"sort_key": [key for key, _, _ in pairs], "sort_dir": [way or "asc" for _, _, way in pairs]}
    if keys := query.get("sort_key"):
        ways = query.get("sort_dir", [])
        query["sort_dir"] = ways + ["asc"] * (len(keys) - len(ways))
    return query


ROOT = ApiRoot("load-balancer", "octavia", ("v2", "v2.0"), _index, _error, _query)
