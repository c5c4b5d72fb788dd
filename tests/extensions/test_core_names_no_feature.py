"""The core works for any feature, so its code names none. Comments and docstrings may give one as an example."""

import ast
import re
from pathlib import Path

import pytest

import netmuster

ROOT = Path(netmuster.__file__).parent
NOT_CORE = {"services", "cli", "lab", "console", "client", "install", "testing", "migrations"}
FEATURES = re.compile(
    r"\b(netmuster services|routers?|floating ?ips?|dhcp|dnsmasq|leases?|l3|pools?|vips?|lbaas|load ?balancer|haproxy"
    r"|firewall|fwaas|qos)\b"
)
# By the start of a file's path, the words in it that only look like a feature's.
ALLOWED = {
    # Neutron's attributes of networks, subnets and ports, and the classes of its API for agent extensions.
    "": r"router:external|enable dhcp|extra dhcp opts|allocation pools?|l3 agent extension|router info",
    ("model/wanted.py", "server/networks/subnet"): "dhcp",  # A subnet's `enable_dhcp`.
    ("server/networks/subnet_rules.py", "server/networks/occupancy.py"): "pools?",  # Of addresses.
    "server/fleet/address_explanation.py": "pool ranges",  # Likewise.
    ("server/store/", "agent/runtime/"): "pools?",  # Of threads or connections.
    ("agent/linux/frames.py", "agent/takeover/herald.py", "extensions/agent/role.py"): "is router",  # IPv6's flag.
    ("agent/ports/port_security.py", "agent/linux/common_rules.py"): "nd-router",
    (
        "agent/runtime/doctor.py",
        "agent/fitness/",
        "model/settings_slips.py",
    ): "firewall",  # The machine's own, and Neutron's driver.
    ("agent/linux/programs.py", "extensions/__init__.py", "extensions/agent/dnsmasq.py"): "dnsmasq",  # For any role.
    "model/sections.py": r"netmuster services $",  # Where it looks for every feature's settings.
    # The specification's API for L3 extensions, whose subjects are routers.
    tuple(f"extensions/agent/{name}.py" for name in ("api", "extension", "manager", "subjects")): "routers?|l3",
}


def named_features(source, allowed="$^"):
    tree = ast.parse(source)
    docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and node in docstrings:
            continue
        for text in (value for _, value in ast.iter_fields(node) if isinstance(value, str)):
            words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|[_.]", " ", text).lower()
            if FEATURES.search(re.sub(allowed, " ", words)):
                yield f"{node.lineno}: {text}"


def test_the_core_names_no_feature():
    paths = (path.relative_to(ROOT) for path in ROOT.rglob("*.py"))
    core, found = sorted(str(path) for path in paths if NOT_CORE.isdisjoint(path.parts)), []
    for path in core:
        allowed = "|".join(words for start, words in ALLOWED.items() if path.startswith(start))
        found += [f"{path}:{each}" for each in named_features((ROOT / path).read_text(), allowed)]

    assert "server/networks/ports.py" in core
    assert not found, "\n".join(found)


@pytest.mark.parametrize(
    "source",
    [
        "from netmuster.services.anything import model",
        "DHCP_OWNER = 1",
        "class FloatingIps: ...",
        "def f(router_id): ...",
        "settle(f'{x} pool')",
        "row.vip",
    ],
)
def test_each_way_to_name_one_is_noticed(source):
    assert len(list(named_features(f"'A router.'  # A pool.\n{source}"))) == 1
