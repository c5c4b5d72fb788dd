"""The outcome of one check."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class Finding:
    check: str
    result: Literal["ok", "warning", "fault"]
    detail: str  # For a warning or a fault, it ends with the remedy.
