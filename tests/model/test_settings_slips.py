"""What must stop a start although nothing reads it, and what must never be shown."""

import pytest

from netmuster.model.errors import NetmusterError
from netmuster.model.settings import Settings
from netmuster.model.settings_file import load_settings
from tests.support.commands import netmuster, refusal

SECRET = "hunter2"
URL = f"postgresql://me:{SECRET}@db/name"
ACCOUNT = "[DEFAULT]\nauth_strategy = keystone\n[keystone_authtoken]\nauth_url = http://127.0.0.1:1/v3\nusername = me\n"


@pytest.fixture
def check(tmp_path):
    def check(text, mode=0o600):
        (path := tmp_path / "a.conf").write_text(text)
        path.chmod(mode)
        return netmuster("config", "check", path)

    return check


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("[database]\nconection = sqlite:///a", "[database] connection"),
        ("[DEFAULT]\nauth_stratgy=keystone", "[DEFAULT] auth_strategy"),
        ("[DEFAULT]\nauth-strategy = keystone", "[DEFAULT] auth_strategy"),
        ("[databse]\nconnection = sqlite:///a", "[database] connection"),
        ("[data base]\nconection = sqlite:///a", "[database] connection"),
        ("[db]\nconnection = sqlite:///a", "[database] connection"),
        ("[DEFAULTS]\nauth_strategy = keystone", "[DEFAULT] auth_strategy"),
        ("[linuxbridge]\nbridge_mappings = a:br0", "[linux_bridge] bridge_mappings"),
        ("[DEFAULT]\n#[database]\nconnection = sqlite:///a", "[database] connection"),
        ("[DEFAULT]\ntunnel_protocol = gre", "[MIDONET] tunnel_protocol"),
        ("[keystone_authtoken]\nauth_strategy = keystone", "[DEFAULT] auth_strategy"),
        ("[placement]\nauth_typ = password", "[placement] auth_type"),
        ("[ssl]\ncertfile = a.pem", "[ssl] cert_file"),
        ("[DEFAULT]\nextensions = firewall", "[agent] extensions"),
        ("[quotas]\nquota_ports = 5", "[quotas] quota_port"),
        ("[quotas]\nquota_routers = 5", "[quotas] quota_router"),
        ("[DEFAULT]\nservice_plugins =\n[agent]\ndns_domain = a", "[DEFAULT] dns_domain"),
        ("[qos]\nnotification_driver = log", "[qos] notification_drivers"),
        ("[fwas]\nnotification_drivers = log", "[fwaas] notification_drivers"),
        (ACCOUNT + "pasword = a", "password"),
    ],
)
def test_a_near_miss_is_refused_with_what_was_meant(check, text, meant):
    error = refusal(check, text)

    assert "a.conf" in error or "keystone_authtoken" in error
    assert f"Write {meant}," in error


def test_every_key_with_a_letter_lost_doubled_or_swapped_is_refused(tmp_path):
    lines = [
        f"[{section}]\n{slip} = 1"
        for section, schemas in Settings.schemas().items()
        for schema in schemas
        for key in schema.model_fields
        for slip in {key[:1] + key[2:], key + key[-1], key[:-2] + key[-1] + key[-2]} - {key}
    ]
    (path := tmp_path / "a.conf").write_text("\n".join(lines))

    assert refusal(load_settings, [path]).count("is not a setting") == len(lines)


@pytest.mark.parametrize(
    ("section", "key", "strict", "harmless"),
    [
        ("oslo_policy", "policy_file", "policy.yaml", ""),
        ("DEFAULT", "policy_dirs", "policy.d", ""),
        ("oslo_policy", "policy_default_rule", "admin_only", "default"),
        ("keystone_authtoken", "enforce_token_bind", "strict", "permissive"),
        ("healthcheck", "allowed_source_ranges", "192.0.2.0/24", ""),
    ],
)
def test_a_restriction_that_would_be_ignored_is_refused(check, section, key, strict, harmless):
    assert f"a.conf: [{section}] {key} restricts access" in refusal(check, f"[{section}]\n{key} = {strict}")
    assert "are valid" in check(f"[{section}]\n{key} = {harmless}")


@pytest.mark.parametrize(
    ("key", "off", "on"),
    [
        ("enable_security_group", "False", "True"),
        ("firewall_driver", "neutron.agent.firewall.NoopFirewallDriver", "iptables"),
    ],
)
def test_security_groups_cannot_be_switched_off(check, key, off, on):
    message = refusal(check, f"[SECURITYGROUP]\n{key} = {off}")
    assert f"a.conf: [SECURITYGROUP] {key} cannot be honoured" in message
    assert "turn port security off" in message
    assert "are valid" in check(f"[SECURITYGROUP]\n{key} = {on}")


def test_neutrons_keys_that_look_like_ours_are_only_ignored(check):
    lookalikes = {
        "DEFAULT": "bind_host bind_port use_ssl use_syslog use_journal default_availability_zones auth_url auth_region",
        "database": "slave_connection connection_debug connection_recycle_time connection_trace",
        "keystone_authtoken": "auth_uri auth_host auth_port auth_version service_token_roles_required cache",
        "quotas": "quota_driver quota_rbac_policy quota_security_group track_quota_usage",
        "vxlan": "enable_vxlan ttl tos l2_population",
        "ml2": "extension_drivers type_drivers",
        "ml2_type_flat": "flat_networks",
        "ml2_type_geneve": "vni_ranges",
        "ml2_type_gre": "tunnel_id_ranges",
        "ovs": "local_ip bridge_mappings resource_provider_bandwidths",
        "placement": "interface service_type",
        "nova": "region_name split_loggers",
        "oslo_policy": "enforce_scope enforce_new_defaults",
        "securitygroup": "enable_ipset",
        "fwaas": "driver enabled",
    }
    text = "".join(f"[{section}]\n{key} = 1\n" for section, keys in lookalikes.items() for key in keys.split())

    assert "are valid" in check(ACCOUNT + "password = a\n" + text)


def test_neutrons_quotas_for_services_are_honoured(cloud):
    cloud.start(quotas={"quota_firewall_rule": 0, "quota_health_monitor": 0})

    monitor = {"health_monitor": {"type": "TCP", "delay": 1, "timeout": 1, "max_retries": 1}}
    for path, body in {"/fwaas/firewall_rules": {"firewall_rule": {}}, "/lb/health_monitors": monitor}.items():
        assert "OverQuota" in cloud.member.request("POST", path, body).text


@pytest.mark.parametrize(
    "text",
    [
        f"connection = {URL}",
        f"[database] connection = {URL}",
        f"[database connection = {URL.replace('db', '[::1]')}",
        f"[database]\nconnection {URL}",
        f"[database]\nconnection =\n  {URL}",
        f"[database]\nconnection = postgresql://me:\n{SECRET}@db:5432/name",
        f"[database]\nconnection = postgresql://me:a@{SECRET}@127.0.0.1:1/name",
        f"[database]\nconnection = postgresql://me;{SECRET}@127.0.0.1:1/name",
        f"[database]\nconnection = postgresql://127.0.0.1:1/name&password={SECRET}",
        f"[database]\nconnection = postgresql://127.0.0.1:1/name?sslmode=require?password={SECRET}",
        f"[database]\nconection = {URL}",
        f"[DEFAULT]\ndebug = true connection = {URL}",
        f"[DEFAULT]\nhost = a password = {SECRET}",
        f"[DEFAULT]\nservice_plugins = {URL}",
        f"[placement]\npassword {SECRET}",
        f"[placement]\npassword {SECRET}==",
        f"[placement]\nauth_type = password password={SECRET}",
        f"[placement]\nauth_url = http://me:{SECRET}@127.0.0.1:1",
        f"{ACCOUNT}pasword = {SECRET}",
    ],
)
def test_a_broken_line_is_refused_without_its_password(check, caplog, text):
    assert SECRET not in refusal(check, text) + caplog.text


@pytest.mark.parametrize(
    "text",
    [
        f"[database]\nconnection = {URL}",
        f"[DEFAULT]\ntransport_url = rabbit://me:{SECRET}@broker",
        f"[nova]\npassword = abc\n{SECRET}==",
        f"{ACCOUNT}password = abc\n{SECRET}==",
        f"[placement]\npasscode = {SECRET}\naccess_token = {SECRET}\npw = {SECRET}",
    ],
)
def test_a_sound_file_is_shown_without_its_passwords(check, caplog, text):
    assert SECRET not in check(text) + caplog.text
    assert "every user may read it" not in check(text)
    assert "every user may read it" in check(text, 0o644)


def test_a_line_that_cannot_be_read_is_named_by_its_number(check):
    with pytest.raises(NetmusterError, match=r"a\.conf: line 3 "):
        check("# note\n[DEFAULT]\ndebug\n")
