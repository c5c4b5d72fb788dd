"""What `install server` and `install agent` write. tests/docs/test_first_deployment.py runs the commands."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from netmuster.install import settings, system
from netmuster.model.errors import NetmusterError
from netmuster.model.settings_file import load_settings
from tests.support.pages import PROJECT

DEVICES = {
    name: SimpleNamespace(kind=kind, routable_addresses=set(), master=None)
    for name, kind in {"br0": "bridge", "br1": "bridge", "eth1": ""}.items()
}
UNIT = "systemd/system/netmuster-agent.service"


def add(path, bridges=(), interfaces=()):
    settings.add_mappings(path, {"bridge_mappings": bridges, "physical_interface_mappings": interfaces}, DEVICES)


def test_new_settings_are_for_root_alone_and_a_repeat_adds_nothing(tmp_path):
    path = tmp_path / "netmuster/netmuster.conf"
    add(path, ["public:br0", "lab:br1"], ["storage:eth1"])
    first = path.read_text()

    add(path, ["public:br0"])
    add(path)

    assert path.read_text() == first
    assert path.stat().st_mode & 0o777 == 0o600
    assert load_settings([path]).linux_bridge.devices == {"public": "br0", "lab": "br1", "storage": "eth1"}


@pytest.mark.parametrize("own", ["[DEFAULT]\r\nhost = one", "[linux_bridge]\nbridge_mappings =\n[DEFAULT]\nhost=one\n"])
def test_a_mapping_is_added_after_the_operator_s_lines(tmp_path, own):
    (path := tmp_path / "netmuster.conf").write_bytes(own.encode())

    add(path, ["public:br0"])

    assert path.read_bytes().startswith(own.encode())
    assert load_settings([path]).given() == {"[default] host": "one", "[linux_bridge] bridge_mappings": "public:br0"}


@pytest.mark.parametrize(
    ("own", "bridges", "reason"),
    [
        ("bridge_mappings = public:br1", ["public:br0"], "has bridge_mappings = public:br1. To map public:br0, edit"),
        ("physical_interface_mappings = public:eth1", ["public:br0"], "both a bridge and an interface"),
        ("", ["br0"], "such as public:br0"),
        ("", ["public:br0\n[DEFAULT]"], "such as public:br0"),
        ("", ["public:br0", "public:br1"], "only once"),
        ("", ["public:br9"], "br9, which does not exist"),
        ("", ["public:eth1"], "eth1 is not a bridge"),
    ],
)
def test_a_mapping_that_cannot_be_added_changes_nothing(tmp_path, own, bridges, reason):
    (path := tmp_path / "netmuster.conf").write_text(text := f"[linux_bridge]\n{own}\n")

    with pytest.raises(NetmusterError, match=reason):
        add(path, bridges)
    assert path.read_text() == text


def test_a_unit_is_the_one_in_deploy_with_this_installation_s_program():
    name = Path(UNIT).name

    assert system.shipped(name, Path("/opt/netmuster/bin/netmuster")) == (PROJECT / "deploy" / name).read_text()
    assert "ExecStart=/srv/n/bin/netmuster agent " in system.shipped(name, Path("/srv/n/bin/netmuster"))
    with pytest.raises(NetmusterError, match="plain path"):
        system.shipped(name, Path("/srv/100% mine/bin/netmuster"))


def test_the_operator_s_own_unit_stays_and_is_pointed_out(tmp_path, monkeypatch):
    for name in ("OURS", "OPERATORS", "_COMMAND"):
        monkeypatch.setattr(system, name, tmp_path / name)
    assert list(system.put_in_place(UNIT)) == []
    system.write(own := system.OPERATORS / UNIT, "[Service]\n")

    (note,) = system.put_in_place(UNIT)

    assert note.startswith(f"{own} is used in place of")
    assert own.read_text() == "[Service]\n"
