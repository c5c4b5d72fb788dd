"""All that a program outside this project may spell: Python names, commands, settings, routes and entry points.

`make reference` adds what is new to public.txt, and never takes anything out of it.
"""

import ast
import importlib
import re
import tempfile
import tomllib
from contextlib import closing
from pathlib import Path

from typer.main import get_command

from netmuster.cli.main import app
from netmuster.extensions.server import ApiError
from scripts import reference
from tests.support.cloud import Cloud
from tests.support.pages import PROJECT

RECORD = Path(__file__).with_name("public.txt")
_HEADING = "# Each line is a public thing, and its parts. Take one out only together with a step in CHANGELOG.md.\n"


def python_names():
    found = {}
    for module in reference.MODULES:
        entries = reference.exports(module)
        found[module] = {entry.name for entry in entries}
        own = {entry.name: {each.name for each in entry.members} | _parameters(entry) for entry in entries}
        for entry in entries:
            # The reference gives an error's members once, under `ApiError`.
            exported = getattr(importlib.import_module(module), entry.name)
            is_error = isinstance(exported, type) and issubclass(exported, ApiError)
            found[f"{module}.{entry.name}"] = own[entry.name] | (own["ApiError"] if is_error else set())
            found |= {f"{module}.{entry.name}.{each.name}": _parameters(each) for each in entry.members}
    return {name: parts for name, parts in found.items() if parts}


def _parameters(entry):
    call = entry.signature.splitlines()[-1]
    if not call.startswith(f"{entry.name}("):
        return set()
    arguments = ast.parse(f"def {call}: ...").body[0].args
    return {f"{each.arg}=" for each in (*arguments.args, *arguments.kwonlyargs)}


def commands(command=None, path="netmuster"):
    """The options of each."""
    command = command or get_command(app)
    options = {it for each in command.params for it in (*each.opts, *each.secondary_opts) if it.startswith("-")}
    found = {path: options | {"--help"}}
    for name, each in getattr(command, "commands", {}).items():
        found |= commands(each, f"{path} {name}")
    return found


def settings(sample):
    """The keys of each section."""
    _, *parts = re.split(r"^(\[\w+\])$", sample, flags=re.MULTILINE)
    return {name: set(re.findall(r"^#(\w+) =", text, re.M)) for name, text in zip(parts[::2], parts[1::2], strict=True)}


def routes(cloud):
    """The methods of each path."""
    found = {}
    for route in cloud.server.routes:
        found.setdefault(re.sub(r"\{.*?\}", "{}", route.path), set()).add(route.method)
    return found


def entry_points():
    groups = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]["entry-points"]
    return {f"entry points {group}": set(names) for group, names in groups.items() if group.startswith("netmuster.")}


def today(cloud):
    sample = (PROJECT / "deploy/netmuster.conf").read_text()  # Another test holds it to the code.
    return python_names() | commands() | settings(sample) | routes(cloud) | entry_points()


def recorded():
    lines = (line.rpartition(": ") for line in RECORD.read_text().splitlines() if not line.startswith("#"))
    return {name: set(parts.split()) for name, _, parts in lines}


def lacking(wanted, found):
    return sorted(f"{name}: {part}" for name, parts in wanted.items() for part in parts - found.get(name, set()))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, closing(Cloud(Path(folder) / "server")) as cloud:
        old, new = recorded(), today(cloud.start())
    merged = {name: sorted({*old.get(name, ()), *new.get(name, ())}) for name in sorted(old | new)}
    RECORD.write_text(_HEADING + "".join(f"{name}: {' '.join(parts)}\n" for name, parts in merged.items() if parts))
