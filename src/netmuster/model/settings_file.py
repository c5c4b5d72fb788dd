"""Reads settings from INI files. A later file overrides an earlier one, key by key."""

import logging
import re
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path

from netmuster.model.errors import NetmusterError
from netmuster.model.sections import Line
from netmuster.model.settings import Settings

log = logging.getLogger(__name__)
_HEADING = re.compile(r"\[\s*([^\]=@]+?)\s*\]\s*(?:[#;].*)?")
_SETTING = re.compile(r"([\w.-]+)(\s*)(?:=|:(?!//))(.*)")
_SPELLINGS = {
    ("agent", "extension_drivers"): ("agent", "extensions"),
    ("default", "extension_drivers"): ("agent", "extensions"),
}


def load_settings(paths: Sequence[Path]) -> Settings:
    lines = (((line.section.lower(), line.key), line) for path in paths for line in _read(path))
    return Settings.from_lines({_SPELLINGS.get(place, place): line for place, line in lines})


def warnings_of(settings: Settings) -> list[str]:
    """Once the plugins or extensions have read their own sections."""
    exposed = (path for path in settings.files_with_passwords() if path.stat().st_mode & stat.S_IROTH)
    return [
        *(
            f"{it.unknown_name} is not a setting of anything that is loaded here, and is ignored."
            for it in settings.unread()
        ),
        *(f"{path} holds a password, and every user may read it. Run `chmod o= {path}`." for path in exposed),
    ]


def warn_of_unread(settings: Settings) -> None:
    for warning in warnings_of(settings):
        log.warning("%s", warning)


def _read(path: Path) -> Iterator[Line]:
    """A line that cannot be read is named by its number alone, since it may hold a password."""
    try:
        text = path.read_text("utf-8-sig")
    except OSError as error:
        raise NetmusterError(f"Cannot read the settings file {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise NetmusterError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    section = None
    for number, line in enumerate(map(str.strip, text.split("\n")), start=1):
        if heading := _HEADING.fullmatch(line):
            section = heading[1]
        elif section and (setting := _SETTING.fullmatch(line)):
            key, space, value = setting.groups()
            yield Line(path, section, key.lower(), _bare(value.strip()), number, may_be_stray=not (space or "_" in key))
        elif line and not line.startswith(("#", ";")):
            expected = "a [section] or a key = value, by itself" if section else "a [section] before any key = value"
            raise NetmusterError(f"{path}: line {number} cannot be read. Expected {expected}.")


def _bare(value: str) -> str:
    """Without its quotes and its comment. Between quotes, nothing is a comment."""
    quoted = re.fullmatch(r"""(["'])(.*?)\1(\s*[#;].*)?""", value)
    return quoted[2] if quoted else re.split(r"\s+[#;]|^[#;](?!\S)", value)[0]
