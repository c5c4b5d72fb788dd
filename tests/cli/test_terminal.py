"""A name cannot send the terminal a command, or turn a line around."""

import json

import pytest

from tests.support.cloud import run_program

pytestmark = pytest.mark.slow

UNSAFE = "\x7f\x85\x9b\u061c\u200f\u2028\u202e\u2066"
NAME = f"blå{UNSAFE}nät"


def test_no_format_or_error_prints_a_control_character(cloud, tmp_path):
    cloud.join("a", zone=NAME)
    (settings := tmp_path / "a.conf").write_text(f"[agent]\nextensions = \x1b[2J{NAME}\n")

    def printed(*arguments):
        done = run_program("netmuster", *arguments, clouds=cloud.clouds_file)
        assert set(done.stdout + done.stderr).isdisjoint(UNSAFE + "\x1b"), arguments
        assert "blå" in done.stdout + done.stderr, arguments
        return done.stdout

    assert json.loads(printed("host", "list", "--format", "json"))[0]["availability_zone"] == NAME
    assert f"blå{'?' * len(UNSAFE)}nät" in printed("host", "show", "a")
    printed("config", "check", settings)
    printed("status", f"--{NAME}")
