"""An earlier commit of this repository, installed for a Python of its own."""

import compileall
import sysconfig
import venv
from pathlib import Path

from tests.support import history
from tests.support.packages import register


def install(commit, folder):
    """Returns that Python. It shares this one's libraries, but has the commit's own source and entry points."""
    history.unpack(commit, folder, "src", "pyproject.toml")
    compileall.compile_dir(folder / "src", quiet=1)  # As pip would, or each of its many starts might.
    venv.create(home := folder / "venv", symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": home}))
    # The .pth files in a folder that is named here are not read, so the working tree stays out of reach.
    (packages / "release.pth").write_text(f"{folder / 'src'}\n{sysconfig.get_path('purelib')}\n")
    # Of two distributions with one name, Python takes the first on its path.
    register((folder / "pyproject.toml").read_text(), packages)
    return str(home / "bin/python")
