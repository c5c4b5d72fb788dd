"""The regular expressions that L7 rules may have: a common part of PCRE's syntax, so that any host can compile them."""

import re
import warnings
from math import prod

from netmuster.extensions.server import InvalidInput

_MOST_REPEATS, _MOST_SIZE = 255, 2000  # PCRE writes a repeated group out each time, into 64 KiB at most.
_ESCAPE = r"\\(?:[^A-Za-z0-9]|[dDwWsSt]|x[0-9A-Fa-f]{2})"
_PIECE = re.compile(
    rf"""
      {_ESCAPE} | \\[bBAZ]
    | \[(?!([:.=])(?:\\\]|[^\]])*\1\])\^?(?:{_ESCAPE}|[^\\\[\]])+\]  # But not [:alpha:] and its like.
    | \A\(\?i\) | \(\?[:=!] | \((?![?*])
    | \{{(?P<least>[0-9]+)(?:,(?P<most>[0-9]*))?\}}
    | [^\\\[({{]
    """,
    re.VERBOSE,
)


def check_pattern(text: str) -> None:
    if not text.isascii():
        raise _refusal("write what is not ASCII as bytes, such as \\xc3\\xa9")
    at, copies = 0, []
    while at < len(text):
        if not (piece := _PIECE.match(text, at)):
            raise _refusal(f"what begins at character {at + 1} is not supported, or not closed")
        if (count := max(int(piece["least"] or 0), int(piece["most"] or 0))) > _MOST_REPEATS:
            raise _refusal(f"it repeats something more than {_MOST_REPEATS} times")
        copies += [count + 1] if count and text[:at].endswith(")") else []
        at = piece.end()
    if len(text) * prod(copies) > _MOST_SIZE:
        raise _refusal("its groups are repeated too often")
    try:
        with warnings.catch_warnings(action="ignore"):
            re.compile(text)
    except re.error as error:
        raise _refusal(str(error)) from None


def _refusal(cause: str) -> InvalidInput:
    return InvalidInput(f"The value is not a regular expression that a rule can have: {cause}.")
