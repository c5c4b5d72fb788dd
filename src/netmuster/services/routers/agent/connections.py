"""A router's table of connections: copying it to another host, and clearing what has gone stale."""

import re
from collections.abc import Sequence

import msgspec

from netmuster.extensions import Namespace
from netmuster.services.routers.agent.translation import Translation

_RECORD = "translation.json"
_ADDITION = re.compile(r"-A -t \d+ (?P<flow>[\w ,.:-]+)", re.ASCII)
_COPIED = re.compile(r" -p (tcp|udp|icmp|icmpv6|sctp .*--state ESTABLISHED) ")
_TRANSLATED_AT_BOTH_ENDS = re.compile(r" -d (\S+) -g \S+ -n ")


def dump(namespace: Namespace, is_last: bool) -> dict[str, str]:
    """By flow. A connection that is opening or closing waits for the last dump, as its state would soon be wrong."""
    entries = map(_ADDITION.fullmatch, map(str.strip, namespace.run("conntrack", "-L", "-o", "save").splitlines()))
    return {
        entry["flow"]: entry[0]
        for entry in entries
        if entry and (is_last or "--state" not in entry[0] or "--state ESTABLISHED" in entry[0])
    }


def load(namespace: Namespace, lines: Sequence[str]) -> None:
    # Other protocols have no ports to keep, and conntrack cannot read back all that it writes of them.
    known = (line for line in lines if _ADDITION.fullmatch(line) and _COPIED.search(line))
    if script := "".join(f"{line}\n" for line in known):
        # It ignores a reply's ports unless it is given one of its addresses too, and of these it writes neither.
        # That must be the untranslated one, or the kernel would find nothing left to translate.
        script = _TRANSLATED_AT_BOTH_ENDS.sub(r" -r \1\g<0>", script)
        namespace.run("conntrack", "--load-file", "-", input=script)


def forget_stale(namespace: Namespace, translation: Translation) -> None:
    """Rules decide only a connection's first packet, so one that is open would keep its old translation."""
    record = namespace.folder / _RECORD
    earlier = msgspec.json.decode(record.read_bytes(), type=Translation) if record.exists() else None
    if translation != earlier:
        namespace.forget_connections(translation.judge_after(earlier or translation))
        namespace.write(_RECORD, msgspec.json.encode(translation).decode())
