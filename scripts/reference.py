"""Writes docs/reference.md from the source of the public modules. `make reference` runs it."""

import ast
import importlib
import inspect
import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

PAGE = Path(__file__).parents[1] / "docs/reference.md"
MODULES = (
    "netmuster.extensions",
    "netmuster.extensions.server",
    "netmuster.extensions.server.values",
    "netmuster.services.dhcp.model",
    "netmuster.services.qos.agent.driver",
    "netmuster.testing",
)
# What the core shares among its own modules, and so cannot hide behind an underscore. By the class that defines it.
INTERNAL = {
    "AgentExtensionAPI": "__init__",
    "AgentExtensionManager": "__init__ group base api_class driver_type noun start stop clean_up update progress "
    "statuses call_hooks registry view consumed driver_names withdrawn",
    "ApiError": "retry_after",
    "Candidate": "has_faults degradation dead_uplinks failure cut_off_from beside_server is_sham",
    "Client": "__init__ from_environment",
    "Collection": "extra_fields defaults known_keys extend complete is_for_admins allows updates_are_urgent",
    "Computed": "listed",
    "Connection": "__init__",
    "Drivers": "load",
    "FakeHost": "__init__",
    "L3AgentExtensionManager": "group base api_class driver_type noun call_hooks",
    "Loader": "__init__ list_entry_points",
    "NotificationDriverManager": "outside reaches_hosts",
    "Port": "token claims",
    "Publisher": "reaches_hosts",
    "Refusal": "__init__",
    "Registry": "collections watchers sources set_aside pipeline status_watchers approvers",
    "Resource": "tables",
    "Section": "lists shows takes",
    "ServiceAccount": "shows",
    "Settings": "from_lines schemas given schemas_read files_with_passwords unread",
    "Subject": "incarnation requirements network_ids",
    "Transaction": "__init__ tasks signals afterwards proposals before_statement",
    "WantedState": "__init__ kinds reported_as take_contributions apply revision unread unusable",
}
_PREFACE = """# Reference

Every public name, as `make reference` reads it from the code. What is not here is internal, and may change in any
release. [Writing an extension](extensions.md) shows how the names fit together.
"""
_SHOWN_VALUE = 60  # A longer one says how it is done, and not what it is.

Definition = ast.ClassDef | ast.FunctionDef | ast.Assign | ast.AnnAssign


@dataclass(frozen=True)
class Entry:
    name: str
    signature: str
    text: str
    members: tuple["Entry", ...] = ()


@dataclass(frozen=True)
class Source:
    module: str
    lines: list[str]
    tree: ast.Module

    def comment(self, node: ast.stmt, block: list[ast.stmt]) -> str:
        """The text that goes with an assignment: a string after it, or comments above and beside it."""
        match block[block.index(node) + 1 :] if node in block else ():
            case [ast.Expr(ast.Constant(str(text))), *_]:
                return inspect.cleandoc(text)
        first = node.lineno - 1
        while self.lines[first - 1].lstrip().startswith("#"):
            first -= 1
        beside = self.lines[(node.end_lineno or 0) - 1].encode()[node.end_col_offset :].decode()
        comments = [*self.lines[first : node.lineno - 1], re.sub(r"# (type:|noqa).*", "", beside)]
        return " ".join(filter(None, (line.strip().removeprefix("#").strip() for line in comments)))


@cache
def source_of(module: str) -> Source:
    text = inspect.getsource(importlib.import_module(module))
    return Source(module, text.splitlines(), ast.parse(text))


def find(module: str, name: str) -> tuple[Source, Definition] | None:
    """Follows imports to where netmuster defines a name."""
    source = source_of(module)
    for node in source.tree.body:
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("netmuster"):
            for alias in (each for each in node.names if (each.asname or each.name) == name):
                return find(str(node.module), alias.name)
        elif isinstance(node, Definition) and name in _names(node):
            return source, node
    return None


def exports(module: str) -> list[Entry]:
    names = sorted(importlib.import_module(module).__all__, key=str.lower)
    return [_export(module, name) for name in names]


def page() -> str:
    parts, seen = [_PREFACE], set[Entry]()
    for module in MODULES:
        parts += [f"## `{module}`\n", _wrapped(ast.get_docstring(source_of(module).tree) or "")]
        entries = exports(module)
        if again := ", ".join(f"`{each.name}`" for each in entries if each in seen):
            parts.append(f"It also has these from above: {again}.\n")
        parts += [part for each in entries if each not in seen for part in _section(each)]
        seen.update(entries)
    return "\n".join(parts)


def _export(module: str, name: str) -> Entry:
    found = find(module, name)
    assert found, f"{module} exports {name}, which netmuster does not define."
    source, node = found
    if not isinstance(node, ast.ClassDef):
        return _entry(source, node, source.tree.body, name)
    members: dict[str, Entry] = {}
    for member in _members(source, node):
        earlier = members.get(member.name)
        members[member.name] = member if member.text or not earlier else earlier
    constructor = members.pop("__init__", None)
    head = f"class {name}" + (f"({bases})" if (bases := ", ".join(_public_bases(source, node))) else "")
    if constructor:
        head += f"\n{constructor.signature.replace('__init__', name).removesuffix(' -> None')}"
    text = "\n\n".join(filter(None, [ast.get_docstring(node), constructor and constructor.text]))
    return Entry(name, head, text, tuple(members.values()))


def _bases(source: Source, node: ast.ClassDef) -> Iterator[tuple[Source, ast.ClassDef]]:
    for base in node.bases:
        found = find(source.module, ast.unparse(base).partition("[")[0])
        if found and isinstance(found[1], ast.ClassDef):
            yield found[0], found[1]


def _is_exported(name: str) -> bool:
    return any(name in importlib.import_module(module).__all__ for module in MODULES)


def _public_bases(source: Source, node: ast.ClassDef) -> Iterator[str]:
    for its_source, base in _bases(source, node):
        yield from [base.name] if _is_exported(base.name) else _public_bases(its_source, base)


def _members(source: Source, node: ast.ClassDef) -> Iterator[Entry]:
    """With those of the bases that have no entry of their own."""
    for its_source, base in _bases(source, node):
        if not _is_exported(base.name):
            yield from _members(its_source, base)
    hidden = INTERNAL.get(node.name, "").split()
    constructors = [it for it in node.body if isinstance(it, ast.FunctionDef) and it.name == "__init__"]
    typed = {each.arg: ast.unparse(each) for it in constructors for each in it.args.args}
    for block in (node.body, *(it.body for it in constructors)):
        for each in (it for it in block if isinstance(it, Definition)):
            for name in _names(each, of_self=block is not node.body):
                if name not in hidden and (name == "__init__" or not name.startswith(("_", "model_config"))):
                    entry = _entry(source, each, block, name, has_value=block is node.body)
                    yield replace(entry, signature=typed.get(entry.signature, entry.signature))


def _names(node: Definition, of_self: bool = False) -> list[str]:
    if isinstance(node, ast.ClassDef | ast.FunctionDef):
        return [] if of_self else [node.name]
    targets = node.targets if isinstance(node, ast.Assign) else [node.target]
    texts = [ast.unparse(it) for each in targets for it in (each.elts if isinstance(each, ast.Tuple) else [each])]
    return [it.removeprefix("self.") for it in texts if it.startswith("self.") == of_self]


def _entry(source: Source, node: Definition, block: list[ast.stmt], name: str, has_value: bool = True) -> Entry:
    if isinstance(node, ast.ClassDef):
        return Entry(name, f"class {name}", ast.get_docstring(node) or "")
    if isinstance(node, ast.FunctionDef):
        marks, returned = {ast.unparse(each) for each in node.decorator_list}, ast.unparse(node.returns or node)
        arguments = re.sub(r"^(self|cls)\b(, )?", "", ast.unparse(node.args)).replace("=", " = ")
        text = " ".join(filter(None, [ast.get_docstring(node), "Abstract." if "abstractmethod" in marks else ""]))
        is_field = marks & {"property", "cached_property"}
        return Entry(name, f"{name}: {returned}" if is_field else f"{name}({arguments}) -> {returned}", text)
    kind = f": {ast.unparse(node.annotation)}" if isinstance(node, ast.AnnAssign) else ""
    value = ast.unparse(node.value) if node.value and has_value else ""
    is_shown = 0 < len(value) <= _SHOWN_VALUE and not re.match(r"(?i)field\(", value)
    is_alone = len(_names(node)) == 1
    return Entry(name, name + kind + (f" = {value}" if is_shown and is_alone else ""), source.comment(node, block))


def _section(entry: Entry) -> Iterator[str]:
    yield f"### `{entry.name}`\n"
    if entry.signature not in (entry.name, f"class {entry.name}"):
        yield textwrap.indent(entry.signature, "    ") + "\n"
    yield _wrapped(entry.text)
    if plain := [f"- `{each.signature}`\n" for each in entry.members if not each.text]:
        yield "".join(plain)
    if rows := [f"| `{_cell(each.signature)}` | {_cell(each.text)} |" for each in entry.members if each.text]:
        yield "\n".join(["| Member | Meaning |", "|---|---|", *rows, ""])


def _cell(text: str) -> str:
    return " ".join(text.split()).replace("|", "\\|")


def _wrapped(text: str) -> str:
    paragraphs = (it if it.startswith("    ") else textwrap.fill(it, 120) for it in text.split("\n\n"))
    return "\n\n".join(paragraphs) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
