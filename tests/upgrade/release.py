"""An earlier commit of this repository, installed for a Python of its own."""

import compileall
import io
import subprocess
import sysconfig
import tarfile
import tomllib
import venv
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parents[2]


def install(commit, folder):
    """Returns that Python. It shares this one's libraries, but has the commit's own source and entry points."""
    archive = subprocess.run(["git", "-C", REPOSITORY, "archive", commit, "src", "pyproject.toml"], capture_output=True)
    if archive.returncode:
        pytest.fail(
            f"This test needs commit {commit} in the repository's history. In a shallow clone, run "
            f"`git fetch --unshallow`. Git said: {archive.stderr.decode().strip()}",
            pytrace=False,
        )
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder)
    compileall.compile_dir(folder / "src", quiet=1)  # As pip would, or each of its many starts might.
    venv.create(home := folder / "venv", symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": home}))
    # The .pth files in a folder that is named here are not read, so the working tree stays out of reach.
    (packages / "release.pth").write_text(f"{folder / 'src'}\n{sysconfig.get_path('purelib')}\n")
    _register(tomllib.loads((folder / "pyproject.toml").read_text())["project"], packages)
    return str(home / "bin/python")


def _register(project, packages):
    """Of two distributions with one name, Python takes the first on its path."""
    name, version = project["name"], project["version"]
    (info := packages / f"{name}-{version}.dist-info").mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
    (info / "entry_points.txt").write_text(
        "".join(
            f"[{group}]\n" + "".join(f"{entry} = {target}\n" for entry, target in entries.items())
            for group, entries in project["entry-points"].items()
        )
    )
