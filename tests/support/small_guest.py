"""A VM's whole system: Debian's kernel, and a DHCP client that says what it has leased."""

from tests.support.vm import Kernel, pack_initramfs

_INIT = """#!/bin/busybox sh
set -e
export PATH=/bin
/bin/busybox --install -s /bin
for module in {modules}; do insmod /$module; done
ip link set dev eth0 up
exec udhcpc -f -i eth0 -T 1 -A 1 -O mtu -s /lease
"""
_LEASE = """#!/bin/sh
[ "$1" = bound ] || exit 0
ip link set dev eth0 mtu "$mtu"
ip address add "$ip/$mask" dev eth0
echo "Leased $ip/$mask with MTU $mtu."
"""


def small_guest(folder):
    """Its kernel and its initramfs."""
    kernel = Kernel.fetch()
    modules = kernel.module_files(["virtio_pci", "virtio_net"])
    init = _INIT.format(modules=" ".join(path.name for path in modules))
    return kernel, pack_initramfs(folder, init, modules, {"lease": _LEASE})
