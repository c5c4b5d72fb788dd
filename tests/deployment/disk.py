"""A disk with a stock Debian 12 on it, and what the guide installs with apt and pip.

The VMs reach no package index, and would need a quarter of an hour for pip. So the guide's packages are part of the
bootstrap, and its pip lines run here, in a chroot with no network. Nothing else comes from this machine.
"""

import hashlib
import shlex
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from netmuster.agent.linux.programs import locate
from tests.support.guide import INSTALLING
from tests.support.pages import PROJECT

CLONE = "/root/netmuster"
# What Debian's installer and its cloud images have beyond the important packages, but for cloud-init.
_STOCK = ("linux-image-cloud-amd64", "openssh-server", "dbus", "libpam-systemd", "netplan.io", "iptables")
_IN_CHROOT = """
mount --bind "$0" "$0"
mount -t proc -o ro proc "$0/proc"
exec chroot "$0" env -i -C {clone} PATH=/usr/sbin:/usr/bin PIP_NO_INDEX=1 PIP_FIND_LINKS=/root/wheels sh -ec "$1"
"""


@dataclass(frozen=True)
class Disk:
    image: Path
    kernel: Path
    initramfs: Path

    @classmethod
    def build(cls, folder, commands):
        """`commands` are all those of the guide."""
        lines = INSTALLING.findall(commands)
        packages = [name for line in lines if line.startswith("apt-get install") for name in line.split()[3:]]
        pip = "".join(line for line in lines if not line.startswith("apt-get"))
        stock, root, image = _bootstrapped([*_STOCK, *packages], pip), folder / "root", folder / "debian.img"
        _run("cp", "--archive", stock, root)
        _install(root, pip)
        _run("mke2fs", "-q", "-t", "ext4", "-d", root, image, "3G")
        shutil.rmtree(root)
        return cls(image, next(stock.glob("boot/vmlinuz-*")), next(stock.glob("boot/initrd.img-*")))

    def copy(self, image, files):
        """With more files, given by path: texts, or the targets of links. Their folders must exist."""
        _run("cp", "--sparse=always", self.image, image)
        with tempfile.TemporaryDirectory() as scratch:
            script = []
            for number, (path, content) in enumerate(files.items()):
                if isinstance(content, Path):
                    script.append(f"symlink {path} {content}")
                else:
                    Path(scratch, str(number)).write_text(content)
                    script += [f"rm {path}", f"write {scratch}/{number} {path}"]
            _run("debugfs", "-w", "-f", "-", image, input="\n".join(script))


def _bootstrapped(packages, pip):
    """Kept for later runs. pip has been through it once, so that each run installs only netmuster itself."""
    recipe = repr((packages, pip, (PROJECT / "requirements.txt").read_text()))
    cache = PROJECT / ".vm_cache"
    stock = cache / f"debian-{hashlib.sha256(recipe.encode()).hexdigest()[:12]}"
    if not stock.exists():
        cache.mkdir(exist_ok=True)
        for outdated in cache.glob("debian-*"):
            shutil.rmtree(outdated)
        draft = cache / "debian-draft"
        choice = ["--variant=important", f"--include={','.join(packages)}", "bookworm"]
        _run("unshare", "--mount", "mmdebstrap", *choice, draft)
        for name in ("etc/resolv.conf", "etc/machine-id", "etc/apt/sources.list"):
            (draft / name).write_text("")
        (draft / "etc/fstab").write_text("/dev/vda / ext4 errors=remount-ro 0 1\n")
        (draft / "root/.ssh").mkdir(0o700, exist_ok=True)
        wheels = ["download", "--quiet", "--dest", draft / "root/wheels", "-c", PROJECT / "requirements.txt"]
        _run(sys.executable, "-m", "pip", *wheels, "hatchling", PROJECT, "python-openstackclient")
        _install(draft, pip)
        draft.rename(stock)
    return stock


def _install(root, pip):
    clone = root / CLONE[1:]
    shutil.rmtree(clone, ignore_errors=True)
    shutil.copytree(PROJECT, clone, symlinks=True, ignore=shutil.ignore_patterns(".*", "__pycache__"))
    _run("unshare", "--mount", "--net", "sh", "-ec", _IN_CHROOT.format(clone=CLONE), root, pip)


def _run(program, *arguments, input=""):
    command = [locate(program), *map(str, arguments)]
    done = subprocess.run(command, input=input, capture_output=True, text=True)
    assert done.returncode == 0, f"{shlex.join(command)}\n{done.stdout}{done.stderr}"
