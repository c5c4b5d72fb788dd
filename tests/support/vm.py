"""Runs a command in a qemu VM, for what this machine's kernel cannot do.

The VM boots Debian's cloud kernel, and sees this machine's programs, this Python and the project at their usual
paths. They are shared read-only, and whatever the VM writes stays in its memory. Modules are loaded by kmod, as on a
real machine: busybox's modprobe returns while one that another program asked for is still loading.
"""

import fcntl
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from netmuster.agent.linux.programs import SEARCH_PATH, locate, run
from netmuster.client.waiting import wait_for

PROJECT = Path(__file__).resolve().parents[2]
_CACHE = PROJECT / ".vm_cache"
_KERNEL_PACKAGE = "linux-image-cloud-amd64"
_BOOT_MODULES = ("virtio_pci", "virtiofs", "overlay")
_MEMORY = "1536M"
# At random addresses, each program would be translated anew every time that it runs.
_KERNEL_OPTIONS = "console=ttyS0 quiet panic=-1 mitigations=off norandmaps"

_INIT = """#!/bin/busybox sh
set -e
export PATH=/bin
busybox mkdir /shared /memory /new
for module in {modules}; do busybox insmod /$module; done
busybox mount -t virtiofs -o ro shared /shared
busybox mount -t tmpfs tmpfs /memory
busybox mkdir /memory/upper /memory/work
busybox mount -t overlay -o lowerdir=/shared,upperdir=/memory/upper,workdir=/memory/work overlay /new
busybox cp /main /new/main
exec busybox switch_root /new /bin/sh /main
"""
_MAIN = """
export PATH={path} HOME=/root LANG=C.UTF-8
mkdir -p /proc /sys /dev /run /tmp /root /var/tmp /lib/modules
mount -t proc proc /proc; mount -t sysfs sysfs /sys; mount -t devtmpfs dev /dev; mount -t tmpfs tmpfs /run
ln -s {modules} /lib/modules/
modprobe tun  # On a real machine systemd makes /dev/net/tun beforehand.
ip link set dev lo up
cd {project}
{command}
echo "exit status $?"
busybox poweroff -f
"""


@dataclass(frozen=True)
class Kernel:
    folder: Path

    @classmethod
    def fetch(cls):
        """With apt, the first time."""
        _CACHE.mkdir(exist_ok=True)
        folder = _CACHE / "linux"
        with (_CACHE / "lock").open("w") as lock, tempfile.TemporaryDirectory(dir=_CACHE) as scratch:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not folder.exists():
                package = re.search(r"Depends: (linux-image-\S+)", run("apt-cache", "depends", _KERNEL_PACKAGE))
                assert package, f"apt does not know {_KERNEL_PACKAGE}. Run `apt-get update`."
                subprocess.run([locate("apt-get"), "-qq", "download", package[1]], cwd=scratch, check=True)
                unpacked = cls(Path(scratch, "kernel"))
                run("dpkg-deb", "--extract", str(*Path(scratch).glob("*.deb")), str(unpacked.folder))
                run("depmod", "-b", str(unpacked.modules.parents[2]), unpacked.modules.name)
                unpacked.folder.rename(folder)
        return cls(folder)

    @property
    def image(self):
        return next(self.folder.glob("boot/vmlinuz-*"))

    @property
    def modules(self):
        return next(self.folder.glob("**/lib/modules/*"))

    def module_files(self, names):
        """With those that they need, in the order in which to load them."""
        lines = (line.replace(":", "").split() for line in (self.modules / "modules.dep").read_text().splitlines())
        needs = {Path(paths[0]).name.partition(".")[0]: paths for paths in lines if paths}
        return list(dict.fromkeys(self.modules / path for name in names for path in reversed(needs[name])))


def run_in_vm(folder, *command, timeout):
    """As root, in the project's folder. Returns all that the VM printed, and fails the test if the command fails."""
    kernel = Kernel.fetch()
    with _sharing(folder) as socket:
        qemu = [
            *qemu_command(kernel, _initramfs_running(command, folder, kernel), _MEMORY),
            # Its clock goes by the instructions that it has run, so that it feels neither emulation nor other tests.
            *("-nic", "none", "-icount", "shift=0"),
            *("-object", f"memory-backend-memfd,id=memory,size={_MEMORY},share=on", "-numa", "node,memdev=memory"),
            *("-chardev", f"socket,id=shared,path={socket}", "-device", "vhost-user-fs-pci,chardev=shared,tag=shared"),
        ]
        console = folder / "console.log"
        with console.open("w") as log, subprocess.Popen(qemu, stdin=subprocess.DEVNULL, stdout=log, stderr=log) as vm:
            try:
                vm.wait(timeout)
            except subprocess.TimeoutExpired:
                log.write(f"\nThe VM was still running after {timeout} s.")
            finally:
                vm.kill()
    output = console.read_text(errors="replace")
    assert "exit status 0" in output.splitlines(), output
    return output


def qemu_command(kernel, initramfs, memory):
    """The caller adds the devices. It is emulated, since a CI machine is often a VM with no KVM of its own."""
    return [
        locate("qemu-system-x86_64"),
        *("-accel", "tcg", "-m", memory, "-nodefaults", "-display", "none", "-serial", "stdio", "-no-reboot"),
        *("-kernel", kernel.image, "-initrd", initramfs, "-append", _KERNEL_OPTIONS),
    ]


def pack_initramfs(folder, init, modules, files=None):
    """Busybox, the script `init`, and in the root these modules' files and other `files`, given as texts by name."""
    root, busybox = folder / "initramfs", locate("busybox")
    libraries = re.findall(r"(/\S+) \(", subprocess.run(["ldd", busybox], capture_output=True, text=True).stdout)
    copies = {"bin/busybox": busybox} | {path[1:]: path for path in libraries} | {path.name: path for path in modules}
    for name, source in copies.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, root / name)
    for name, text in {"init": init, **(files or {})}.items():
        (root / name).write_text(text)
        (root / name).chmod(0o755)
    names = "\n".join(str(path.relative_to(root)) for path in sorted(root.rglob("*")))
    archive = folder / "initramfs.cpio"
    subprocess.run(
        [locate("cpio"), "--quiet", "-o", "-Hnewc", "-O", archive], input=names.encode(), cwd=root, check=True
    )
    return archive


def _initramfs_running(command, folder, kernel):
    modules = kernel.module_files(_BOOT_MODULES)
    values = {"path": SEARCH_PATH, "modules": kernel.modules, "project": PROJECT}
    quoted = {key: shlex.quote(str(value)) for key, value in values.items()}
    main = _MAIN.format(command=shlex.join(map(str, command)), **quoted)
    return pack_initramfs(
        folder, _INIT.format(modules=" ".join(path.name for path in modules)), modules, {"main": main}
    )


@contextmanager
def _sharing(folder):
    """Yields the socket of a virtiofsd. The read-only mounts that it serves are its own, and go with it."""
    program = shutil.which("virtiofsd", path="/usr/libexec:/usr/lib/qemu")
    assert program, "Cannot find virtiofsd. On Debian 12 it comes with qemu-system-x86."
    root, socket = folder / "shared", folder / "fs.sock"
    root.mkdir()
    mounts = []
    wanted = ("/usr", "/etc", "/bin", "/sbin", "/lib", "/lib64", sys.base_prefix, sys.prefix, PROJECT)
    for path in sorted(set(map(Path, wanted))):
        inside = root / path.relative_to("/")
        if path.is_symlink() and path.parent == Path("/"):
            inside.symlink_to(path.readlink())
        else:
            inside.mkdir(parents=True, exist_ok=True)
            mounts.append(["mount", "--bind", "-o", "ro", str(path), str(inside)])
    serve = [
        "exec",
        program,
        f"--socket-path={socket}",
        "-o",
        f"source={root},cache=always,sandbox=chroot,log_level=err",
    ]
    script = " && ".join(map(shlex.join, [*mounts, serve]))
    with subprocess.Popen([locate("unshare"), "--mount", "sh", "-c", script]) as daemon:
        try:
            wait_for(lambda: socket.exists() or daemon.poll() is not None, "virtiofsd to listen")
            assert daemon.poll() is None, "virtiofsd did not start. It needs root."
            yield socket
        finally:
            daemon.kill()
