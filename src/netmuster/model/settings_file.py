"""Reads settings from INI files. A later file overrides an earlier one, key by key."""

import configparser
import logging
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from netmuster.model.errors import NetmusterError
from netmuster.model.sections import Line
from netmuster.model.settings import Settings

log = logging.getLogger(__name__)
_SPELLINGS = {
    ("agent", "extension_drivers"): ("agent", "extensions"),
    ("default", "extension_drivers"): ("agent", "extensions"),
    ("default", "extensions"): ("agent", "extensions"),
}


def load_settings(paths: Sequence[Path]) -> Settings:
    lines = (((line.section.lower(), line.key), line) for path in paths for line in _read(path))
    return Settings.from_lines({_SPELLINGS.get(place, place): line for place, line in lines})


def warn_of_unread(settings: Settings) -> None:
    """Once the plugins or extensions have read their own sections."""
    for line in settings.unread():
        log.warning("%s is not a setting of anything that is loaded here, and is ignored.", line)


def _read(path: Path) -> Iterator[Line]:
    # With no default section, [DEFAULT] is a section like any other, and does not leak into the rest.
    parser = configparser.ConfigParser(interpolation=None, strict=False, default_section="")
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
            yield Line(path, section, key, _bare(value))


def _bare(value: str) -> str:
    """Without its quotes and its comment. Between quotes, nothing is a comment."""
    quoted = re.fullmatch(r"""(["'])(.*?)\1(\s*[#;].*)?""", value)
    return quoted[2] if quoted else re.split(r"\s+[#;]|^[#;](?!\S)", value)[0]


def _tidied(text: str) -> Iterator[str]:
    """No indents, which would continue the value above, and one spelling of each section, so that its last key wins."""
    spellings: dict[str, str] = {}
    for line in map(str.strip, text.splitlines()):
        header = re.match(r"\[\s*(.+?)\s*\]", line)
        yield f"[{spellings.setdefault(header[1].lower(), header[1])}]" if header else line
