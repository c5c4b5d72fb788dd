"""The public names are the ones that the docs show, today's and the last release's."""

import ast
import importlib
import re

import pytest

from scripts import reference
from tests.docs import public
from tests.support import history
from tests.support.pages import PROJECT

PAGES = "README.md", "docs", "examples"
NEUTRONS_KEYS = r"(?s)## Neutron's files\n.*?\n#"  # That section lists keys which netmuster refuses.


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    return history.unpack(
        history.RELEASE, tmp_path_factory.mktemp("release"), *PAGES, "deploy", "src/netmuster/extensions"
    )


@pytest.fixture(params=["today", "release"])
def project(request, released):
    return PROJECT if request.param == "today" else released


@pytest.fixture(scope="module")
def today(shared_cloud):
    return public.today(shared_cloud)


def prose(project):
    pages = [project / "README.md", *project.glob("docs/*.md"), *project.glob("examples/*/README.md")]
    return "".join(f"{page.read_text()}\n#\n" for page in pages)


def imports(source):
    """From netmuster: the module and the name, which is None for the module itself."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom) and (node.module or "").split(".")[0] == "netmuster":
            yield from ((node.module, each.name) for each in node.names)
        elif isinstance(node, ast.Import):
            yield from ((each.name, None) for each in node.names if each.name.split(".")[0] == "netmuster")


def is_exported(module, name):
    exported = module in reference.MODULES and name in (None, *importlib.import_module(module).__all__)
    return exported or f"{module}.{name}" in reference.MODULES


def test_the_reference_is_what_the_code_says():
    assert reference.PAGE.read_text() == reference.page(), "Run `make reference`."


def test_every_export_says_what_it_is():
    assert [each.name for module in reference.MODULES for each in reference.exports(module) if not each.text] == []


def test_nothing_public_has_gone(today):
    assert public.lacking(public.recorded(), today) == []


def test_all_that_is_public_is_on_record(today):
    assert public.lacking(today, public.recorded()) == [], "Run `make reference`."


def test_the_commands_and_flags_in_the_docs_exist(project):
    known, shown = public.commands(), {}
    for line in re.findall(r"(?:`|^    |/bin/|\$\()(netmuster [^`#|;&)\n]*)", prose(project), re.MULTILINE):
        command, *words = line.partition(" -- ")[0].partition("lab exec")[0].split()
        while words and f"{command} {words[0]}" in known:
            command += f" {words.pop(0)}"
        is_group = any(each.startswith(f"{command} ") for each in known)
        unknown = words[:1] if is_group and words and re.fullmatch("[a-z-]+", words[0]) else []
        shown.setdefault(command, set()).update(unknown, (it.split("=")[0] for it in words if re.match("--[a-z]", it)))

    assert len(shown) > 25
    assert public.lacking(shown, known) == []


def test_the_settings_in_the_docs_exist(project, today):
    shown = public.settings((project / "deploy/netmuster.conf").read_text())
    for section, key in re.findall(r"`(\[\w+\])\s([a-z0-9_]+)\b", re.sub(NEUTRONS_KEYS, "", prose(project))):
        shown.get(section, set()).add(key)

    assert len(shown) > 10
    assert public.lacking(shown, today) == []


def test_the_routes_in_the_docs_exist(project, today):
    manual = "".join((project / "docs" / page).read_text() for page in ("api.md", "monitoring.md", "operating.md"))
    shown = set(re.findall(r"`(GET|POST|PUT|DELETE) (/[\w./-]*)", manual.replace(".json", "")))

    def exists(method, path):
        paths = (name for name, methods in today.items() if name.startswith("/") and method in methods)
        return any(re.fullmatch(each.replace("{}", "[^/]+"), it) for each in paths for it in (path, f"/v2.0{path}"))

    assert len(shown) > 10
    assert [each for each in shown if not exists(*each)] == []


def test_the_code_in_the_docs_imports_only_exports(project):
    sources = [path.read_text() for path in project.glob("examples/*/**/*.py")]
    sources += re.findall(r"^```python\n(.*?)^```", prose(project), re.DOTALL | re.MULTILINE)
    walk_through = "netmuster.services.blocklist"
    found = {each for source in sources for each in imports(source) if not each[0].startswith(walk_through)}

    assert len(found) > 25
    assert [each for each in found if not is_exported(*each)] == []


def test_the_names_in_the_release_s_guide_are_public(released):
    guide = (released / "docs/extensions.md").read_text()
    words = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`|$^", guide) + re.findall("^    .*", guide, re.M))))
    code = "".join(path.read_text() for path in released.glob("src/netmuster/extensions/**/*.py"))
    defined = {*re.findall(r'^    "(\w+)",$', code, re.M), *re.findall(r"^    def (\w+)\(self", code, re.M)}

    assert len(words & defined) > 30
    assert words & defined - set().union(*public.python_names().values()) == set()


def test_features_import_only_exports_and_each_other_s_models():
    def is_allowed(feature, module, name):
        own = f"{module}.".startswith(f"netmuster.services.{feature}.")
        return own or re.match(r"netmuster\.services\.\w+\.model\b", f"{module}.{name}") or is_exported(module, name)

    features = PROJECT / "src/netmuster/services"
    files = {path.relative_to(features): path.read_text() for path in features.glob("*/**/*.py")}
    found = [(path, *each) for path, source in files.items() for each in imports(source)]

    assert len(found) > 100
    assert [(str(path), *rest) for path, *rest in found if not is_allowed(path.parts[0], *rest)] == []
