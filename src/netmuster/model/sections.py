"""One section of the settings, and how its lines are checked."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError
from pydantic_core import ErrorDetails

from netmuster.model.errors import NetmusterError


def _split(value: object) -> object:
    if not isinstance(value, str):
        return value
    return tuple(item.strip() for item in value.split(",") if item.strip())


CommaSeparated = BeforeValidator(_split)


class Section(BaseModel):
    """A field with `examples` is never echoed in an error, which gives those as its form instead."""

    model_config = ConfigDict(frozen=True, defer_build=True, use_attribute_docstrings=True)

    @classmethod
    def lists(cls) -> set[str]:
        return {key for key, field in cls.model_fields.items() if CommaSeparated in field.metadata}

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

    def __str__(self) -> str:
        return f"{self.path}: [{self.section}] {self.key}"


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
    return f"{given[key]} = {given[key].value!r} is not allowed: {reason}."
