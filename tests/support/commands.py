"""The `netmuster` command in the test's own process, which spares each run its imports."""

import pytest
from typer.testing import CliRunner

from netmuster.cli.main import app
from netmuster.model import logs
from netmuster.model.errors import NetmusterError


def netmuster(*arguments):
    """What it printed. Its error is raised."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(logs, "start_log", lambda *_: None)  # It would take pytest's own away.
        done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.output


def offline(folder, database, *arguments):
    """On a state folder, with settings that name that database, or with none."""
    (settings := folder.with_suffix(".conf")).write_text(f"[database]\nconnection = {database or ''}\n")
    return netmuster(*arguments, "--state-dir", folder, "--config-file", settings)


def refusal(action, *arguments):
    with pytest.raises(NetmusterError) as error:
        action(*arguments)
    return str(error.value)
