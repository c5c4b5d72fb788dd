"""Runs the README's "Try it by hand" as it is written, but for the lab's folder and any `make` line."""

import re
import subprocess
import sys

import pytest

from netmuster.lab.layout import Layout
from tests.support.lab import check_logs
from tests.support.pages import commands_by_heading, readers_environment

pytestmark = pytest.mark.slow


def test_the_commands_to_try_by_hand_work(tmp_path):
    script, lab = commands_by_heading("README.md")["Try it by hand"], tmp_path / "lab"
    folder = re.search(r"lab up .*--dir (\S+)", script)[1]
    script = re.sub(r"^make .*\n", "", script.replace(folder, str(lab)), flags=re.MULTILINE)
    (tmp_path / ".venv").symlink_to(sys.prefix)

    try:
        done = subprocess.run(
            ["bash", "-exo", "pipefail", "-c", script],
            cwd=tmp_path,
            env=readers_environment(),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

        assert done.returncode == 0, done.stdout
        assert " 0% packet loss" in done.stdout, done.stdout
        assert not Layout.load(lab).switch.is_on
        check_logs(lab)
    finally:
        if (lab / "lab.json").exists():
            Layout.load(lab).switch.power_off()
