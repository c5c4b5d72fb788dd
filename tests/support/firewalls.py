"""The rules of Docker and ufw, for a lab host."""

# As Docker 28 has them with one container, whose port 80 is published as 7000.
DOCKER = """\
*raw
-A PREROUTING -d {container}/32 ! -i docker0 -j DROP
COMMIT
*filter
:FORWARD DROP
:DOCKER -
:DOCKER-USER -
-I FORWARD -i docker0 -j ACCEPT
-I FORWARD -o docker0 -j DOCKER
-I FORWARD -o docker0 -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT
-I FORWARD -j DOCKER-USER
-A DOCKER ! -i docker0 -o docker0 -j DROP
COMMIT
*nat
:DOCKER -
-A PREROUTING -m addrtype --dst-type LOCAL -j DOCKER
-A POSTROUTING -s 172.17.0.0/16 ! -o docker0 -j MASQUERADE
-A DOCKER ! -i docker0 -p tcp --dport 7000 -j DNAT --to-destination {container}:80
COMMIT
"""
DOCKER_IPV6 = "*filter\n:FORWARD DROP\n:DOCKER-USER -\n-I FORWARD -j DOCKER-USER\nCOMMIT\n"
_OWN_UFW = "cp -a /etc/ufw /run/ufw && mount --bind /run/ufw /etc/ufw"


def start_docker(site, host, backend, own, container):
    """The host has the address `own` on Docker's bridge."""
    site.run(host, "ip", "-batch", "-", input=f"link add docker0 up type bridge\naddress add {own}/16 dev docker0")
    site.run(host, "sh", "-c", "echo 1 > /proc/sys/net/ipv4/ip_forward")
    site.run(host, f"iptables-{backend}-restore", "--noflush", input=DOCKER.format(container=container))
    site.run(host, f"ip6tables-{backend}-restore", "--noflush", input=DOCKER_IPV6)


def start_ufw(site, host):
    """Its files are the host's own copy."""
    site.run(host, "sh", "-c", f"{_OWN_UFW} && ufw --force enable")
