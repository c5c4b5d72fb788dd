"""A settings file that lists every key with its meaning and its default, written from the code."""

import textwrap
from collections.abc import Iterator, Mapping

from pydantic.fields import FieldInfo

from netmuster.model.sections import Section
from netmuster.model.settings_slips import title


def sample(sections: Mapping[str, list[type[Section]]], defaults: Mapping[tuple[str, str], object]) -> str:
    """`defaults` are those that depend on what is installed, by section and key."""
    lines = ["# netmuster's settings, each at its default. One file can serve the server and the hosts."]
    for name, schemas in sections.items():
        lines += ["", "", f"[{title(name)}]"]
        for schema in schemas:
            schema.model_rebuild()
        fields = {key: field for schema in schemas for key, field in schema.model_fields.items()}
        lines += [line for key, field in fields.items() for line in _entry(key, field, defaults.get((name, key)))]
    return "\n".join(lines) + "\n"


def _entry(key: str, field: FieldInfo, default: object) -> Iterator[str]:
    yield ""
    yield from textwrap.wrap(
        " ".join((field.description or "").split()), 100, initial_indent="# ", subsequent_indent="# "
    )
    yield f"#{key} = {_spelled(default or (field.examples[0] if field.examples else field.default))}".rstrip()


def _spelled(default: object) -> str:
    if isinstance(default, tuple):
        return ", ".join(map(str, default))
    if isinstance(default, bool):
        return str(default).lower()
    return str(default) if isinstance(default, str | int | float) else ""
