"""Files of an earlier commit of this repository."""

import io
import subprocess
import tarfile

import pytest

from tests.support.pages import PROJECT

RELEASE = "08b5ec0829df1d1ec239051a810b725ac82d342e"


def unpack(commit, folder, *paths):
    """Returns the folder."""
    archive = subprocess.run(["git", "-C", PROJECT, "archive", commit, *paths], capture_output=True)
    if archive.returncode:
        pytest.fail(
            f"This test needs commit {commit} in the repository's history. In a shallow clone, run "
            f"`git fetch --unshallow`. Git said: {archive.stderr.decode().strip()}",
            pytrace=False,
        )
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder)
    return folder
