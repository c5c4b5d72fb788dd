"""Makes a package's entry points visible to a Python that has its folder on its path, as installing it would."""

import os
import subprocess
import sys
import tomllib


def register(pyproject, folder):
    """`pyproject` is the text of one."""
    project = tomllib.loads(pyproject)["project"]
    name, version = project.get("name", "outsider").replace("-", "_"), project.get("version", "1")
    (info := folder / f"{name}-{version}.dist-info").mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
    (info / "entry_points.txt").write_text(
        "".join(
            f"[{group}]\n" + "".join(f"{entry} = {target}\n" for entry, target in entries.items())
            for group, entries in project["entry-points"].items()
        )
    )


def run_tests(tests, *path):
    """Another package's, in a process of their own. Returns what pytest printed."""
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "--config-file", os.devnull, tests]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, path))}
    done = subprocess.run(command, cwd=path[0], env=environment, capture_output=True, text=True, timeout=170)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
