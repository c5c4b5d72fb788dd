from importlib.metadata import EntryPoint

import pytest

from netmuster.model.entries import installed


class _Loaded(EntryPoint):
    def load(self):
        return _OBJECTS[self.group, self.name]


_OBJECTS = {}


@pytest.fixture
def install(monkeypatch):
    """Registers an object under an entry point, as installing its package would."""

    def install(group, name, target):
        monkeypatch.setitem(_OBJECTS, (group, name), target)
        monkeypatch.setitem(installed(group), name, _Loaded(name, f"outsider:{name}", group))

    return install
