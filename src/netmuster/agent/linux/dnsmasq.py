"""Starts the daemon that both serves DHCP and sends routers' advertisements."""

from netmuster.extensions.agent.machine import Machine, Namespace


def start_dnsmasq(machine: Machine, namespace: Namespace) -> None:
    """On the namespace's dnsmasq.conf."""
    files = f"--conf-file={namespace.folder}/dnsmasq.conf", f"--pid-file={namespace.daemon('dnsmasq').pid_file}"
    namespace.run("dnsmasq", *files, *(("--user=root", "--group=") if machine.is_rootless else ()))
