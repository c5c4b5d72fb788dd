"""One section of the settings, and how its lines are checked."""

import logging
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError
from pydantic_core import ErrorDetails

from netmuster.model.entries import installed
from netmuster.model.errors import NetmusterError

if TYPE_CHECKING:
    from netmuster.model.settings import Settings

log = logging.getLogger(__name__)
GROUP = "netmuster.settings"


def _split(value: object) -> object:
    if not isinstance(value, str):
        return value
    return tuple(item.strip() for item in value.split(",") if item.strip())


CommaSeparated = BeforeValidator(_split)
"""Annotates a tuple in a `Section`, which is then read from a list with commas."""

HIDDEN = "(hidden)"
_SECRET_KEY = re.compile(r"passw|passcode|passphrase|secret|(token|_key|connection|transport_url)$")
# A URL with a password, or another setting that has run into this one's line.
_SECRET_TEXT = re.compile(r"://[^/\s]*:.*@|(passw\w*|secret|token|connection)\s*(=|:\s)", re.IGNORECASE)


class Section(BaseModel):
    """Keys of one section of the settings, as a pydantic model. Each field's docstring goes into the sample file.

    A field with `examples` is never echoed in an error, which gives those as its form instead.
    """

    model_config = ConfigDict(frozen=True, defer_build=True, use_attribute_docstrings=True)

    def check_against(self, settings: "Settings") -> None:
        """Raise `ValueError` if these keys do not fit the core's."""

    @classmethod
    def lists(cls) -> set[str]:
        return {key for key, field in cls.model_fields.items() if CommaSeparated in field.metadata}

    @classmethod
    def shows(cls, line: "Line") -> bool:
        return line.key in cls.model_fields and not line.is_secret

    @classmethod
    def takes(cls, key: str) -> bool:
        return key in cls.model_fields or cls.model_config.get("extra") == "allow"


S = TypeVar("S", bound=Section)


@dataclass(frozen=True, slots=True)
class Line:
    path: Path
    section: str
    key: str
    value: str
    number: int
    may_be_stray: bool  # It could as well be the rest of a password that was broken over two lines.

    @property
    def holds_secret(self) -> bool:
        return bool(_SECRET_TEXT.search(self.value))

    @property
    def is_secret(self) -> bool:
        return self.holds_secret or bool(_SECRET_KEY.search(self.key))

    @property
    def unknown_name(self) -> str:
        return f"{self.path}: line {self.number}" if self.may_be_stray else str(self)

    def __str__(self) -> str:
        return f"{self.path}: [{self.section}] {self.key}"


@cache
def declared_sections() -> list[tuple[str, type[Section]]]:
    """Of every installed feature, switched on or not, so that one file reads alike on the server and on the hosts."""
    declared: list[tuple[str, type[Section]]] = []
    for _, entry in sorted(installed(GROUP).items()):
        try:
            sections = [(name.lower(), schema) for name, schema in entry.load().items()]
            if not all(issubclass(schema, Section) for _, schema in sections):
                raise TypeError("expected a Section for each section's name")
        except Exception as error:  # If it is switched on too, loading it says so and stops the start.
            log.warning("Cannot load the settings of %s from %s: %r.", entry.name, entry.value, error)
        else:
            declared += sections
    return declared


def read_section(schema: type[S], given: Mapping[str, Line]) -> S:
    # An empty value is an empty list where the setting is a list, and the default anywhere else.
    values = {key: line.value for key, line in given.items() if line.value or key in schema.lists()}
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        # The first for each setting, since a value that fits no member of a union has a fault for each.
        faults = {fault["loc"][:1]: fault for fault in reversed(error.errors())}
        raise NetmusterError("\n".join(_explain(it, schema, given) for it in reversed(faults.values()))) from None


def _explain(fault: ErrorDetails, schema: type[Section], given: Mapping[str, Line]) -> str:
    reason = fault["msg"].removeprefix("Value error, ")
    if not fault["loc"]:
        files = ", ".join(sorted({str(line.path) for line in given.values()}))
        return f"{files}: {reason}."
    key = str(fault["loc"][0])
    if key not in given:
        return f"The settings need {key}, for {schema.__name__}."
    if forms := schema.model_fields[key].examples:
        return f"{given[key]} must have the form {' or '.join(forms)}."
    if not schema.shows(given[key]):
        return f"{given[key]} is not allowed: {reason.replace(given[key].value, HIDDEN)}."
    return f"{given[key]} = {given[key].value!r} is not allowed: {reason}."
