"""Reads settings from INI files. A later file overrides an earlier one, key by key."""

import configparser
import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from netmuster.model.errors import NetmusterError
from netmuster.model.settings import Section, Settings

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class _Line:
    path: Path
    section: str
    key: str
    value: str

    def __str__(self) -> str:
        return f"{self.path}: [{self.section}] {self.key}"


def load_settings(paths: Sequence[Path]) -> Settings:
    lines = {(line.section.lower(), line.key): line for path in paths for line in _read(path)}
    sections = {}
    for name, field in Settings.model_fields.items():
        schema = cast(type[Section], field.annotation)
        given = {key: lines.pop((name, key)) for key in schema.model_fields if (name, key) in lines}
        sections[name] = _validate(schema, given)
    for line in lines.values():
        log.warning("%s is not a netmuster setting, and is ignored.", line)
    return Settings.model_validate(sections)


def _read(path: Path) -> Iterator[_Line]:
    # With no default section, [DEFAULT] is a section like any other, and does not leak into the rest.
    parser = configparser.ConfigParser(
        inline_comment_prefixes=("#", ";"), interpolation=None, strict=False, default_section=""
    )
    try:
        parser.read_file(_tidied(path.read_text("utf-8-sig")), str(path))
    except OSError as error:
        raise NetmusterError(f"Cannot read the settings file {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise NetmusterError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except configparser.Error as error:
        raise NetmusterError(f"Expected [section] and key = value lines. {' '.join(str(error).split())}") from None
    for section in parser.sections():
        for key, value in parser.items(section):
            yield _Line(path, section, key, re.sub(r"""^(["'])(.*)\1$""", r"\2", value))


def _tidied(text: str) -> Iterator[str]:
    """No indents, which would continue the value above, and one spelling of each section, so that its last key wins."""
    spellings: dict[str, str] = {}
    for line in map(str.strip, text.splitlines()):
        header = re.match(r"\[\s*(.+?)\s*\]", line)
        yield f"[{spellings.setdefault(header[1].lower(), header[1])}]" if header else line


def _validate(schema: type[Section], given: dict[str, _Line]) -> Section:
    # An empty value is an empty list where the setting is a list, and the default anywhere else.
    values = {key: line.value for key, line in given.items() if line.value or key in schema.lists()}
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        raise NetmusterError(_explain(error.errors()[0], schema, given)) from None


def _explain(fault: ErrorDetails, schema: type[Section], given: dict[str, _Line]) -> str:
    reason = fault["msg"].removeprefix("Value error, ")
    if not fault["loc"]:
        files = ", ".join(sorted({str(line.path) for line in given.values()}))
        return f"{files}: {reason}."
    line = given[str(fault["loc"][0])]
    if form := schema.model_fields[line.key].description:
        return f"{line} must have the form {form}."  # Not echoed, since such a value may hold a password.
    return f"{line} = {line.value!r} is not allowed: {reason}."
