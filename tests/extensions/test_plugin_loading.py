"""Which service plugins a server loads, and in what order."""

import pytest

from netmuster.extensions import NetmusterError, Settings
from netmuster.extensions.server import ServicePlugin
from netmuster.server.app.plugins import GROUP, PERMANENT_GROUP, enabled_plugins


@pytest.fixture
def load(install):
    def load(named, **needs):
        for name, needed in needs.items():
            plugin = ServicePlugin(name, needs=needed.split())
            install(GROUP, name, lambda settings, plugin=plugin: plugin)
        settings = Settings.model_validate({"default": {"service_plugins": named}})
        return [plugin.name for plugin in enabled_plugins(settings)]

    return load


def test_a_permanent_plugin_is_loaded_once_whether_or_not_it_is_named(install, load):
    install(PERMANENT_GROUP, "mine", lambda settings: ServicePlugin("mine"))

    assert {"dhcp", "router", "mine"} <= set(load(""))
    assert load("mine, router") == load("")


def test_a_plugin_that_is_off_is_not_run(install, load):
    install(GROUP, "broken", lambda settings: 1 / 0)

    assert load("qos")[-1] == "qos"


def test_one_plugin_under_several_names_is_loaded_once(load):
    assert load("fwaas_v2, firewall_v2, firewall") == [*load(""), "firewall"]


def test_a_plugin_comes_after_those_that_it_needs(load):
    assert load("a, b, c, d", a="c", b="", c="d router", d="")[-4:] == ["d", "c", "a", "b"]


def test_a_need_that_is_not_switched_on_is_named(load):
    with pytest.raises(NetmusterError, match=r"plugin a needs qos\. Add that to .*service_plugins"):
        load("a", a="qos")


def test_plugins_that_need_each_other_are_refused(load):
    with pytest.raises(NetmusterError, match="a needs b needs a"):
        load("a, b", a="b", b="a")
