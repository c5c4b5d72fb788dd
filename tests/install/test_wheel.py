"""Builds a wheel, and uses it as someone with no checkout would. pip fetches the pinned dependencies."""

import subprocess
import sys
import zipfile

import pytest

from tests.support.pages import PROJECT, readers_environment

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "-w", folder, PROJECT], check=True)
    (built,) = folder.glob("netmuster-*.whl")
    return built


def test_the_wheel_holds_every_file_of_the_package_and_no_other(wheel):
    source = PROJECT / "src"
    files = (path for path in source.glob("netmuster/**/*") if path.is_file() and "__pycache__" not in path.parts)

    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}

    assert packed == {str(path.relative_to(source)) for path in files}


def test_the_demo_runs_from_the_wheel_in_a_fresh_environment(wheel, tmp_path):
    programs = tmp_path / "venv/bin"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", programs.parent], check=True)
    # As constraints, the pins bring in nothing that the wheel does not ask for.
    install = [sys.executable, "-m", "pip", "--python", programs / "python", "install", "--quiet", wheel]
    install += ["--constraint", PROJECT / "requirements.txt"]
    subprocess.run(install, cwd=tmp_path, check=True)
    outside = {"cwd": tmp_path, "env": readers_environment(), "capture_output": True, "text": True}

    origin = subprocess.run([programs / "python", "-c", "import netmuster; print(netmuster.__file__)"], **outside)
    demo = subprocess.run([programs / "netmuster", "demo"], **outside)

    assert origin.stdout.startswith(str(programs.parent)), origin
    assert demo.returncode == 0, demo.stdout + demo.stderr
    assert "5 of 5 answered" in demo.stdout
