"""Run in a VM: fills the kernel's own table of neighbours, and then raises it by the shipped file."""

from netmuster.agent.fitness.limits import ALL, Limits
from netmuster.agent.linux.programs import batch, run
from tests.support.vm import PROJECT


def main():
    run("modprobe", "nf_conntrack")
    (low,) = Limits().low()
    assert all(each.sysctl in low.detail for each in ALL), low
    assert Limits().near({}) == []

    neighbours = (f"neigh add 10.0.{n // 250}.{n % 250 + 1} lladdr 02:00:00:00:00:01 nud reachable" for n in range(900))
    batch("ip", ["link add name near up type veth peer name far", "link set dev far up"])
    batch("ip", [f"{each} dev near" for each in neighbours])
    (near,) = Limits().near({})
    assert "net.ipv4.neigh.default.gc_thresh3 is 1024" in near.detail

    run("/lib/systemd/systemd-sysctl", str(PROJECT / "deploy/90-netmuster.conf"))
    assert [*Limits().low(), *Limits().near({})] == []


if __name__ == "__main__":
    main()
