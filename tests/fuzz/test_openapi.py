"""schemathesis, against the document that the server serves."""

import os
import subprocess

import pytest

from tests.support.cloud import BIN
from tests.support.inhabited import inhabit

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

# Octavia's API refuses an option that is not built with 501.
SETTINGS = """
[[operations]]
include-path-regex = "^/load-balancer/"
checks.not_a_server_error.expected-statuses = ["2xx", "3xx", "4xx", "501"]
"""


def test_no_generated_request_is_a_server_error(cloud, tmp_path):
    cloud.join("a")
    inhabit(cloud)
    (tmp_path / "schemathesis.toml").write_text(SETTINGS)
    command = [BIN / "schemathesis", "run", f"{cloud.url}/openapi.json", f"--header=X-Auth-Token:{cloud.admin.token}"]
    command += ["--checks=not_a_server_error", "--phases=fuzzing", "--seed=1", "--generation-database=none"]
    command += [f"--max-examples={os.environ.get('FUZZ_EXAMPLES', '4')}", "--suppress-health-check=all", "--no-shrink"]
    command += ["--exclude-path=/v2.0/rotations"]  # One of them ends this token.

    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert done.returncode == 0, done.stdout[-6000:]
    assert cloud.admin.get("/networks"), "it was let in to the end"
