"""How names are spelt. It imports nothing of ours, since the resolver's process uses it."""

import re

LONGEST_NAME = 253
LONGEST_DOMAIN = LONGEST_NAME - 64  # So that any one label fits before it.

_LABEL = r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"
_NAME = re.compile(rf"{_LABEL}(\.{_LABEL})*\.?")
_GENERATED = re.compile(r"host(-\d{1,3}){4}|host(-[0-9a-f]{1,4}){8}|host(?=.*--)(-[0-9a-f]{0,4}){2,8}")


def is_name(text: str) -> bool:
    return len(text.rstrip(".")) <= LONGEST_NAME and _NAME.fullmatch(text) is not None


def generated_label(address: str) -> str:
    """Every address has this one, whatever its port is called."""
    return "host-" + re.sub(r"[.:]", "-", address).rstrip("-")


def looks_generated(label: str) -> bool:
    return _GENERATED.fullmatch(label) is not None
