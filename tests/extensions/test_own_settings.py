"""An add-on's settings, in a section of its own and in those that everyone shares."""

import os
import subprocess

import pytest

from netmuster.extensions import NetmusterError
from netmuster.extensions.server import OWNED, Resource, ServicePlugin
from netmuster.model.settings_file import load_settings
from netmuster.services.qos.server.tables import policies
from tests.support.cloud import BIN

MODULE = '''
from netmuster.extensions import Section

class Mail(Section):
    mail_port: int = 25
    """Where mail goes."""

SECTIONS = {"DEFAULT": Mail}
'''


@pytest.mark.slow
def test_an_add_on_that_is_only_installed_has_its_keys_checked_and_sampled(tmp_path):
    (tmp_path / "mail.py").write_text(MODULE)
    (info := tmp_path / "mail-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: mail\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[netmuster.settings]\nmail = mail:SECTIONS\nbroken = mail:MISSING\n")

    def config(*arguments):
        environment = os.environ | {"PYTHONPATH": str(tmp_path)}
        done = subprocess.run(
            [BIN / "netmuster", "config", *arguments], env=environment, capture_output=True, text=True
        )
        return " ".join((done.stdout + done.stderr).split())

    def check(line):
        (path := tmp_path / "a.conf").write_text(f"[DEFAULT]\nservice_plugins =\n{line}")
        return config("check", path)

    assert "# Where mail goes. #mail_port = 25" in config("sample").partition("[database]")[0]
    assert "mail_port = 26 [default] service_plugins = The settings are valid" in (said := check("mail_port = 26"))
    assert "Cannot load the settings of broken" in said
    assert "mail_port = 'x' is not allowed" in (said := check("mail_port = x\nmail_prt = 1"))
    assert "Write [DEFAULT] mail_port" in said


def test_a_collection_has_a_quota_without_declaring_one(cloud, install, tmp_path, caplog):
    class Widgets(Resource):
        name, table, attributes = "widget", policies, OWNED

    def start(value):
        (path := tmp_path / "a.conf").write_text(f"[DEFAULT]\nservice_plugins = own\n[quotas]\nquota_widget = {value}")
        cloud.start(load_settings([path]))

    install("netmuster.service_plugins", "own", lambda settings: ServicePlugin("own", collections=[Widgets()]))
    with pytest.raises(NetmusterError, match="quota_widget = 'none' is not allowed"):
        start("none")
    start(0)

    assert "OverQuota" in cloud.member.request("POST", "/widgets", {"widget": {}}).text
    assert "ignored" not in caplog.text
