import pytest

from netmuster.model.entries import installed
from netmuster.model.errors import NetmusterError
from netmuster.model.settings import Settings
from netmuster.model.settings_file import load_settings, warn_of_unread
from netmuster.server.app.plugins import PERMANENT_GROUP, enabled_plugins


@pytest.fixture
def load(tmp_path):
    def load(*contents):
        paths = [tmp_path / f"{n}.conf" for n in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_settings(paths)

    return load


@pytest.mark.parametrize(
    "text",
    [
        "[MIDONET]\ntunnel_protocol=gre",
        "\ufeff[MIDONET]\r\ntunnel_protocol = gre\r\n",
        "[MIDONET]  # the overlay\ntunnel_protocol=gre  # or vxlan\n",
        "; note\n[midonet]\nTunnel_Protocol = GRE ; note\n",
        '[ Midonet ]\ntunnel_protocol = "gre"  # note\n',
        "[DEFAULT]\ndebug = no\n  [MIDONET]\n\ttunnel_protocol = 'gre'\n",
        "[MIDONET]\ntunnel_protocol = vxlan\n[MIDONET]\ntunnel_protocol = gre\n",
        "[MIDONET]\ntunnel_protocol = vxlan\n[midonet]\ntunnel_protocol = vxlan\n[MIDONET]\ntunnel_protocol = gre\n",
    ],
)
def test_files_as_people_save_them(load, caplog, text):
    warn_of_unread(settings := load(text))

    assert settings.midonet.tunnel_protocol == "gre"
    assert caplog.messages == []


def test_every_bad_value_is_named_at_once(load):
    with pytest.raises(NetmusterError) as refusal:
        load("[DEFAULT]\ndebug = maybe\nreport_interval = soon\n[vxlan]\nlocal_ip = here\n")

    named = sorted(line.partition(".conf: ")[2].partition(" is not")[0] for line in str(refusal.value).splitlines())
    assert named == ["[DEFAULT] debug = 'maybe'", "[DEFAULT] report_interval = 'soon'", "[vxlan] local_ip = 'here'"]


def test_a_later_file_wins_key_by_key(load):
    default = load("[DEFAULT]\nhost = a\nagent_down_time = 9", "[default]\nhost = 100%").default

    assert (default.host, default.agent_down_time) == ("100%", 9)


def test_empty_files_values_and_lists(load):
    assert load("", "[DEFAULT]\nagent_down_time =").model_dump() == Settings().model_dump()
    assert load("[DEFAULT]\nservice_plugins =").default.service_plugins == ()
    assert load("[linux_bridge]\nbridge_mappings = a:br0, b : br1,").linux_bridge.bridge_mappings == {
        "a": "br0",
        "b": "br1",
    }


def test_an_unknown_key_is_a_warning(load, caplog):
    warn_of_unread(settings := load("[DEFAULT]\ncore_plugin = ml2"))

    assert settings.model_dump() == Settings().model_dump()
    (warning,) = caplog.messages
    assert "0.conf: [DEFAULT] core_plugin" in warning


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[MIDONET]\ntunnel_protocol = geneve", ["tunnel_protocol", "geneve", "'vxlan' or 'gre'"]),
        ("[DEFAULT]\ndhcp_agents_per_network = 0", ["dhcp_agents_per_network", "equal to 1"]),
        ("[DEFAULT]\nagent_down_time = nan", ["agent_down_time"]),
        ("[DEFAULT]\nagent_down_time = 1", ["agent_down_time", "twice report_interval"]),
        ("[vxlan]\nlocal_ip = fd00::1", ["local_ip", "IPv4"]),
        ("[linux_bridge]\nbridge_mappings = br0", ["bridge_mappings", "PHYSICAL_NETWORK:DEVICE"]),
        ("[ml2_type_vxlan]\nvni_ranges = 9:1", ["vni_ranges", "FIRST:LAST"]),
        ("[ml2_type_vlan]\nnetwork_vlan_ranges = a:1:4095", ["network_vlan_ranges", "1:4094"]),
        ("[database]\nconnection = mysql://user:hunter2@db/x", ["connection", "sqlite:///"]),
        ("[linux_bridge]\nresource_provider_bandwidths = eth1:5", ["bandwidths", "DEVICE:EGRESS:INGRESS"]),
        ("[linux_bridge]\nresource_provider_bandwidths = eth1:5:5", ["eth1", "in no mapping"]),
        ("[linux_bridge]\nresource_provider_bandwidths = rp_tunnelled:fast:", ["bandwidths", "integer"]),
        ("debug = true", ["[section]"]),
        ("[DEFAULT]\ndebug", ["key = value"]),
        ("[DEFAULT]".encode("utf-16"), ["UTF-8"]),
    ],
)
def test_an_error_names_the_file_the_key_and_what_is_allowed(load, text, words):
    with pytest.raises(NetmusterError) as error:
        load("[DEFAULT]", text)

    assert [word for word in ["1.conf", *words] if word not in str(error.value)] == []
    assert "\n" not in str(error.value)
    assert "hunter2" not in str(error.value)


def test_the_files_of_a_neutron_deployment(load):
    neutron = """[DEFAULT]
core_plugin = ml2
service_plugins = router,qos,firewall_v2
transport_url = rabbit://openstack:se%cret@controller
auth_strategy = keystone
agent_down_time = 75
l3_ha = True
[agent]
root_helper = "sudo /usr/bin/neutron-rootwrap /etc/neutron/rootwrap.conf"
report_interval = 30
[cors]
#allowed_origin = <None>
[keystone_authtoken]
www_authenticate_uri = http://controller:5000
auth_url = http://controller:5000
memcached_servers = controller:11211
auth_type = password
username = neutron
password = pa#ss;word
[oslo_concurrency]
lock_path = $state_path/lock
[quotas]
quota_network = 100
quota_security_group = 10
[ssl]
"""
    l3_agent = "[DEFAULT]\ninterface_driver = linuxbridge\nagent_mode = legacy\n[AGENT]\nextensions = fwaas_v2\n[ovs]\n"

    settings = load(neutron, l3_agent)

    assert (settings.default.auth_strategy, settings.default.agent_down_time) == ("keystone", 75)
    assert (settings.agent.report_interval, settings.quota("network")) == (30, 100)
    loaded = [plugin.name for plugin in enabled_plugins(settings)]
    assert (set(loaded[:-2]), loaded[-2:]) == (set(installed(PERMANENT_GROUP)), ["qos", "firewall"])


@pytest.mark.parametrize(
    ("written", "meant"),
    [('"ab #cd"', "ab #cd"), ("'a ;b' # it's so", "a ;b"), ("#ab", "#ab"), ("a#b ; c", "a#b"), ("# none", "")],
)
def test_a_comment_mark_can_be_part_of_a_value(load, written, meant):
    assert load(f"[placement]\nusername = {written}").given()["[placement] username"] == meant
