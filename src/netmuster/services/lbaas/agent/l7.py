"""A listener's L7 policies as lines of haproxy.cfg, in which a tenant's text is only ever a quoted word. No I/O."""

from collections.abc import Callable, Iterator, Sequence

from netmuster.services.lbaas.model import Match, Policy

_METHODS = {"EQUAL_TO": "str", "STARTS_WITH": "beg", "ENDS_WITH": "end", "CONTAINS": "sub", "REGEX": "reg"}
# As in Octavia, so that no earlier policy opens a way around a later REJECT.
_PRECEDENCE = {"REJECT": 0, "REDIRECT_TO_URL": 1, "REDIRECT_PREFIX": 1, "REDIRECT_TO_POOL": 2}


def policy_lines(policies: Sequence[Policy], backend_name: Callable[[str], str]) -> Iterator[str]:
    for n, policy in enumerate(sorted(policies, key=lambda it: _PRECEDENCE[it.action])):
        names = {f"rule-{n}-{m}": match for m, match in enumerate(policy.matches)}
        for name, match in names.items():
            yield from (f"acl {name} {test} -- {quoted(_sought(match))}" for test in _tests(match))
        condition = " ".join("!" * match.invert + name for name, match in names.items())
        yield f"{_action(policy, backend_name)} if {condition}"


def quoted(text: str) -> str:
    """Between single quotes haproxy expands nothing. The API lets in no line break."""
    return "'" + text.replace("'", "'\\''") + "'"


def _action(policy: Policy, backend_name: Callable[[str], str]) -> str:
    if policy.action == "REJECT":
        return "http-request deny"
    if policy.action == "REDIRECT_TO_POOL":
        return f"use_backend {backend_name(policy.target)}"
    url = policy.target.replace("%", "%%")
    where = f"location {quoted(url)}" if policy.action == "REDIRECT_TO_URL" else f"prefix {quoted(url.rstrip('/'))}"
    return f"http-request redirect {where} code {policy.code}"


def _sought(match: Match) -> str:
    """The file type `js` is not that of /nodejs."""
    is_ending = (match.type, match.compare_type) == ("FILE_TYPE", "EQUAL_TO")
    return "." + match.value if is_ending and "." not in match.value else match.value


def _tests(match: Match) -> list[str]:
    """It matches if any of these does."""
    method = _METHODS[match.compare_type]
    match match.type:
        case "HOST_NAME":  # As it is, and without its port and a final dot.
            return [f"{it} -i -m {method}" for it in ("req.hdr(host)", "'req.hdr(host),regsub(\"[.]?(:[0-9]+)?$\",)'")]
        case "PATH":
            return [f"path -m {method}"]
        case "FILE_TYPE":
            return ["path -m end"] if method == "str" else [f"{it} -m {method}" for it in ("path", "path,field(-1,.)")]
        case "HEADER":  # Whole, and each of its parts between commas.
            return [f"{quoted(f'{fetch}({match.key})')} -m {method}" for fetch in ("req.fhdr", "req.hdr")]
        case "COOKIE":
            return [f"{quoted(f'req.cook({match.key})')} -m {method}"]
