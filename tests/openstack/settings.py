"""The settings of OpenStack's services. netmuster's and Nova's for each other are those of docs/openstack.md."""

import re

from tests.lab.workloads.metadata import ADDRESS
from tests.support.pages import PROJECT, code_blocks

CONTROLLER, PASSWORD = "198.19.0.1", "secret"
PORTS = {"identity": 5000, "placement": 8778, "compute": 8774, "metadata": 8775, "image": 9292}
DATABASES = "keystone", "placement", "nova_api", "nova_cell0", "nova"
BROKER = f"rabbit://guest:guest@{CONTROLLER}/"


def database(name):
    return f"mysql+pymysql://openstack:{PASSWORD}@127.0.0.1/{name}"


def from_the_manual(file, ca_file):
    (text,) = (
        it for it in code_blocks((PROJECT / "docs/openstack.md").read_text(), "ini") if file in it.split("\n")[0]
    )
    text = text.replace("controller", CONTROLLER).replace("/etc/nova/netmuster-ca.pem", str(ca_file))
    return re.sub(r"\b[A-Z]+_(PASSWORD|SECRET)\b", PASSWORD, text).replace("https://", "http://")


def netmuster(ca_file):
    return f"{from_the_manual('netmuster.conf', ca_file)}[metadata]\naddress = {ADDRESS}\n"


def keystone(folder):
    keys = "".join(f"[{name}]\nkey_repository = {folder}/keys\n" for name in ("fernet_tokens", "fernet_receipts"))
    return f"[database]\nconnection = {database('keystone')}\n[identity]\npassword_hash_rounds = 4\n{keys}"


def placement():
    own = f"[placement_database]\nconnection = {database('placement')}\nsync_on_startup = true\n"
    return own + _account("keystone_authtoken")


def nova(folder, ca_file, host=None):
    """For a compute `host`, or else for the controller."""
    databases = f"[api_database]\nconnection = {database('nova_api')}\n[database]\nconnection = {database('nova')}\n"
    return f"""
[DEFAULT]
host = {host or "controller"}
my_ip = {CONTROLLER}
transport_url = {BROKER}
state_path = {folder}
compute_driver = stand_in.Driver
vif_plugging_timeout = 30
[oslo_concurrency]
lock_path = {folder}
[nova_sys_admin]
helper_command = privsep-helper
[conductor]
workers = 1
[scheduler]
workers = 1
[vnc]
enabled = false
[glance]
endpoint_override = http://{CONTROLLER}:{PORTS["image"]}
{"" if host else databases}{_account("keystone_authtoken")}{_account("placement")}
{from_the_manual("nova.conf", ca_file)}"""


def _account(section):
    return f"""[{section}]
auth_type = password
auth_url = http://{CONTROLLER}:5000/v3
username = nova
password = {PASSWORD}
project_name = service
user_domain_name = Default
project_domain_name = Default
"""
