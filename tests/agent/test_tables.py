"""Tables change in place and are repaired, on the real kernel."""

import json
import random
import re
import socket
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from ipaddress import ip_address, ip_network
from unittest import mock

import pytest

from netmuster.agent.linux import netns, programs
from netmuster.agent.linux.nft import Tables
from netmuster.agent.linux.programs import ProgramFailed, run
from netmuster.extensions import NftChain, NftMap, NftSet, NftTable, rules_by_source
from netmuster.services.firewall.agent.ruleset import render
from netmuster.services.firewall.model import FirewallIds, PolicyIds, PortFirewall, Rule
from tests.support.own_network import in_own_network

OURS, OTHER = "inet ours", "inet other"
OUTPUT = "type filter hook output priority 0"
TABLE = NftTable(
    sets={
        "hosts": NftSet("type ipv4_addr", ["127.0.0.2", "127.0.0.3"]),
        "nets": NftSet("type ipv4_addr; flags interval", ["10.0.0.0/24"]),
        "seen": NftSet("type ipv4_addr; flags dynamic; size 10"),
    },
    maps={"ports": NftMap("type inet_service : verdict", {"9": "jump counted"})},
    chains={
        "counted": NftChain(["counter", "counter name total", "add @seen { ip daddr }"]),
        "out": NftChain(["ip daddr @nets drop", "ip daddr @hosts udp dport vmap @ports"], OUTPUT),
    },
    counters=["total"],
)
TEXT = f"set seen {{ type ipv4_addr; flags dynamic; }}\nchain out {{ {OUTPUT}; counter add @seen {{ ip daddr }}; }}"


def nft(script):
    run("nft", "--file", "-", input=script)


def listed(table, *flags):
    return run("nft", *flags, "list", "table", *table.split())


def handle(table):
    return re.search(r"# handle (\d+)", listed(table, "--handle"))[1]


def contents(table):
    """Whatever order the parts were made in."""
    parts = []
    for each in json.loads(listed(table, "--json", "--stateless"))["nftables"][1:]:
        ((kind, part),) = each.items()
        part.pop("handle")
        part.get("elem", []).sort(key=repr)
        parts.append((kind, part))
    return sorted(parts, key=lambda it: (it[0], it[1].get("chain") or it[1]["name"]))


def fresh(rules):
    with netns.inside_new():
        Tables().keep(OURS, rules)
        return contents(OURS)


def send_one():
    run("ip", "link", "set", "lo", "up")
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        sender.sendto(b"", ("127.0.0.2", 9))


@contextmanager
def processes():
    """What each program that starts meanwhile is given to read."""
    inputs = []
    with mock.patch.object(programs.subprocess, "run", wraps=programs.subprocess.run) as started:
        yield inputs
    inputs += [call.kwargs["input"] for call in started.call_args_list]


def with_hosts(*hosts):
    return replace(TABLE, sets={**TABLE.sets, "hosts": NftSet("type ipv4_addr", hosts)})


@in_own_network
def test_only_what_differs_is_sent_and_the_rest_keeps_its_state():
    tables = Tables()
    tables.keep(OURS, TABLE)
    send_one()
    changed = with_hosts("127.0.0.2", "127.0.0.4")
    rewritten = replace(changed, chains={**TABLE.chains, "out": NftChain(["udp dport vmap @ports"], OUTPUT)})

    with processes() as scripts:
        for table in (changed, changed, rewritten):
            tables.keep(OURS, table)

    assert scripts == [
        "delete element inet ours hosts { 127.0.0.3 }\nadd element inet ours hosts { 127.0.0.4 }\n",
        "flush chain inet ours out\nadd rule inet ours out udp dport vmap @ports\n",
    ]
    assert listed(OURS).count("packets 1 ") == 2
    assert "127.0.0.2" in run("nft", "list", "set", "inet", "ours", "seen")


@pytest.mark.parametrize("has_record", [True, False])
@in_own_network
def test_the_next_run_goes_on_from_what_is_loaded(has_record):
    earlier = Tables()
    earlier.keep(OURS, TABLE)
    send_one()
    before, wanted = handle(OURS), with_hosts("127.0.0.2", "127.0.0.4")

    (Tables(earlier.record()) if has_record else Tables()).keep(OURS, wanted)

    assert (handle(OURS), listed(OURS).count("packets 1 ")) == (before, 2)
    assert "127.0.0.2" in run("nft", "list", "set", "inet", "ours", "seen")
    nft("flush set inet ours seen; reset counter inet ours total")
    assert contents(OURS) == fresh(wanted)


@in_own_network
def test_a_table_that_was_recorded_as_text_is_taken_over_in_place():
    text = f"chain counted {{ counter; }}\nchain out {{ {OUTPUT}; ip daddr {{ 10.0.0.0/24 }} drop; }}"
    nft(f"table {OURS} {{\n{text}\n}}")
    before = handle(OURS)

    Tables(json.dumps([{OURS: text}, 2]).encode()).keep(OURS, TABLE)

    assert (handle(OURS), contents(OURS)) == (before, fresh(TABLE))


@pytest.mark.parametrize("is_shared", [True, False])
@in_own_network
def test_another_programs_writes_reload_nothing_and_start_no_process(is_shared):
    tables = Tables(is_shared=is_shared)
    tables.keep(OURS, TABLE)
    tables.keep(OTHER, TEXT)
    send_one()
    before = [listed(name, "--handle") for name in (OURS, OTHER)]
    if not is_shared:  # The first is what makes it listen.
        nft("table ip first")
        tables.repair()

    for script in ("table ip ours { chain out { counter; }; }", "table inet ours2", "flush ruleset ip"):
        nft(script)
        with processes() as started:
            assert tables.are_intact()
            tables.repair()
        assert started == []

    assert [listed(name, "--handle") for name in (OURS, OTHER)] == before


@in_own_network
def test_a_flood_of_another_programs_changes_hides_no_damage():
    tables = Tables(is_shared=True)
    with mock.patch("netmuster.agent.linux.nft_kernel._MOST_QUEUED_BYTES", 1):
        tables.keep(OURS, TABLE)
    before = handle(OURS)

    nft("table ip theirs { chain c { " + "counter; " * 200 + "}; }")
    nft("delete element inet ours hosts { 127.0.0.2 }")
    tables.repair()

    assert (handle(OURS), contents(OURS)) == (before, fresh(TABLE))


IN_PLACE = [
    "delete element inet ours hosts { 127.0.0.2 }",
    'add element inet ours hosts { 127.0.0.9 comment "mine, all mine" }; add element inet ours nets { 10.1.0.0/16 }',
    "delete element inet ours ports { 9 }; add element inet ours ports { 9 : drop }",
    "insert rule inet ours out accept",
    "flush chain inet ours out; delete chain inet ours out; delete set inet ours nets",
    f"add chain inet ours out {{ {OUTPUT}; policy drop; }}",
    "add chain inet ours theirs; add rule inet ours out jump theirs; add set inet ours theirs { type mark; }",
]
WHOLE = ["delete table inet ours", "add table inet ours { flags dormant; }", "add quota inet ours q { 1 bytes }"]


@pytest.mark.parametrize("is_shared", [True, False])
@in_own_network
def test_damage_is_repaired_in_that_table_alone(is_shared):
    tables, whole = Tables(is_shared=is_shared), fresh(TABLE)
    tables.keep(OURS, TABLE)
    tables.keep(OTHER, TEXT)
    other = listed(OTHER, "--handle")

    for damage in (*IN_PLACE, *WHOLE):
        before = handle(OURS)
        nft(damage)
        assert not tables.are_intact(), damage
        tables.repair()
        assert (contents(OURS), tables.are_intact()) == (whole, True), damage
        assert (handle(OURS) == before) == (damage in IN_PLACE), damage
    assert listed(OTHER, "--handle") == other

    other = contents(OTHER)
    for damage in ("flush chain inet other out", "flush ruleset"):
        nft(damage)
        tables.repair()
        assert (contents(OURS), contents(OTHER)) == (whole, other)


@in_own_network
def test_an_edit_in_the_midst_of_our_own_change_is_noticed():
    tables, wanted = Tables(is_shared=True), with_hosts("127.0.0.2")
    tables.keep(OURS, TABLE)

    def after_an_edit(*command, input):
        nft("flush chain inet ours counted")
        return run(*command, input=input)

    with mock.patch("netmuster.agent.linux.nft.run", after_an_edit):
        tables.keep(OURS, wanted)
    tables.repair()

    assert contents(OURS) == fresh(wanted)


@in_own_network
def test_a_faulty_table_leaves_the_last_good_one_and_holds_up_no_other():
    tables = Tables()
    run("ip", "link", "add", "brief", "type", "bridge")
    tables.keep("inet a", "chain c { iif brief drop; }")
    tables.keep(OURS, TABLE)

    with pytest.raises(ProgramFailed, match="nonsense"):
        tables.keep(OURS, replace(with_hosts(), chains={**TABLE.chains, "bad": NftChain(["nonsense"])}))
    assert contents(OURS) == fresh(TABLE)

    run("ip", "link", "del", "brief")
    nft("flush ruleset")
    with pytest.raises(ProgramFailed, match="The table inet a cannot be restored"):
        tables.repair()
    assert contents(OURS) == fresh(TABLE)


@in_own_network
def test_more_elements_than_the_kernel_takes_at_once_without_root():
    names = [f'"tap{n}" . fd00::{n:x} . fd01::{n:x}' for n in range(4000)]
    large = replace(TABLE, sets={**TABLE.sets, "large": NftSet("type ifname . ipv6_addr . ipv6_addr", names)})
    tables = Tables(is_shared=True)

    tables.keep(OURS, large)

    assert (listed(OURS).count("tap"), tables.are_intact()) == (len(names), True)


@in_own_network
def test_the_longest_firewall_policy_loads_without_root_and_judges_to_its_end():
    def table(last_port):
        rules = [Rule("deny", 6, 17, "fd00::/63", "fd01::/63", (n, n + 9), (n, n + 9)) for n in range(1, 1000)]
        egress = *rules, Rule("allow", 4, 17, destination_ports=(last_port, last_port))
        group, policy, *rule_ids = (str(uuid.UUID(int=n)) for n in range(len(egress) + 2))
        ids = FirewallIds("port", 0, group, PolicyIds(None, ()), PolicyIds(policy, tuple(rule_ids)))
        rendered = render({"lo": PortFirewall("port", 0, (), egress)}, (), {"port": ids})
        lines = [f"jump egress-policy-{policy}-group-{group}", "udp dport 9 counter name allowed"]
        chains = {**rendered.chains, "arriving": NftChain(lines, "type filter hook input priority 0")}
        return replace(rendered, chains=chains, counters=["allowed", *rendered.counters])

    tables = Tables()
    for port in (8, 9):
        tables.keep(OURS, table(port))
        send_one()

    assert "packets 1 " in run("nft", "list", "counter", "inet", "ours", "allowed")


def random_table(rng):
    def some(choices):
        return [each for each in choices if rng.random() < 0.7]

    def prefix():
        return f"10.0.{rng.randrange(8)}.{rng.choice([0, 1, 128])}/{rng.choice([22, 23, 24, 24, 25, 25, 32])}"

    def ports():
        return f"{(first := rng.randrange(30))}-{first + rng.randrange(1, 6)}"

    pairs = [f'"tap{n}" . {rng.choice(["10.0.0.0/8", "10.0.0.0/24", "10.0.1.0/24"])}' for n in some(range(4))]
    sets = {
        "hosts": ("ip saddr", NftSet("type ipv4_addr", some(f"10.0.0.{n}" for n in range(6)))),
        "nets": ("ip saddr", NftSet("type ipv4_addr; flags interval", [prefix() for _ in range(rng.randrange(9))])),
        "nets6": ("ip6 saddr", NftSet("type ipv6_addr; flags interval", some(["::/1", "fd00::/64", "ff00::/8"]))),
        "ports": ("tcp dport", NftSet("type inet_service; flags interval", [ports() for _ in range(6)])),
        "pairs": ("iifname . ip saddr", NftSet("type ifname . ipv4_addr; flags interval", pairs)),
    }
    sets = dict(some(sets.items()))
    inner, counters = some("abc"), some(["one", "two"])
    verdicts = ["drop", *(f"jump {name}" for name in inner)]
    maps = {"by_port": NftMap("type inet_service : verdict", {str(n): rng.choice(verdicts) for n in some(range(5))})}
    maps = dict(some(maps.items()))
    plain = [*(f"{key} @{name} accept" for name, (key, _) in sets.items()), *(f"counter name {n}" for n in counters)]
    chains = {name: NftChain(some([*plain, *(f"jump {it}" for it in inner if it > name)])) for name in inner}
    for name in some(["first", "second"]):
        hook = f"type filter hook input priority {rng.choice([0, 0, 5])}; policy {rng.choice(['accept', 'drop'])}"
        chains[name] = NftChain(some([*plain, *(f"udp dport vmap @{it}" for it in maps), *verdicts[1:]]), hook)
    return NftTable({name: each for name, (_, each) in sets.items()}, maps, chains, counters)


def transactions_between(old, new):
    """One, but for what goes ahead, and for ranges and hosts that may be taking each other's place."""
    both = old.sets.keys() & new.sets.keys()
    has_new_set_of_ranges = bool(new.sets.keys() - both - {"hosts"})
    gains_a_range = any(new.sets[name].elements - old.sets[name].elements for name in both - {"hosts"})
    loses_a_host = "hosts" in both and bool(old.sets["hosts"].elements - new.sets["hosts"].elements)
    only_loses_ranges = any(new.sets[name].elements < old.sets[name].elements for name in both - {"hosts"})
    gains_a_host = "hosts" in both and bool(new.sets["hosts"].elements - old.sets["hosts"].elements)
    is_a_swap = (gains_a_range and loses_a_host) or (only_loses_ranges and gains_a_host)
    verdicts = {it for name in old.maps.keys() & new.maps.keys() for it in new.maps[name].elements.values()}
    leads_to_a_new_chain = any(f"jump {name}" in verdicts for name in new.chains.keys() - old.chains.keys())
    return 1 + (has_new_set_of_ranges or leads_to_a_new_chain) + is_a_swap


@pytest.mark.parametrize("steps", [8, pytest.param(100, marks=pytest.mark.slow)])
@in_own_network
def test_random_tables_applied_by_difference_equal_a_fresh_load(steps):
    rng, tables = random.Random(steps), Tables()
    tables.keep(OURS, earlier := NftTable())
    before = handle(OURS)

    for step in range(steps):
        table, is_restart = random_table(rng), rng.random() < 0.3
        tables = Tables() if is_restart else tables
        with processes() as scripts:
            tables.keep(OURS, table)
        assert contents(OURS) == fresh(table), step
        assert is_restart or len(scripts) == transactions_between(earlier, table), step
        earlier = table

    assert handle(OURS) == before


@pytest.mark.parametrize(
    "sources",
    [
        [],
        ["0.0.0.0/0"],
        ["::/0", "10.0.0.1"],
        ["10.0.0.9/24", "10.0.0.0/25", "10.0.2.0/24", "fd00::1"],
        ["10.0.0.0/23", "10.0.2.128/31", "10.0.2.128", "fd00::/15", "fd02::/127", "fd02::2/127"],
        ["10.0.0.0/8", "11.0.0.0/8", "fd00::/16", "fd02::/16", "fd00::1", "fd02::4"],
    ],
)
@in_own_network
def test_rules_by_source_match_those_sources_and_no_others(sources):
    senders = ["10.0.0.1", "10.0.1.1", "10.0.2.129", "12.0.0.1", "fd00::1", "fd01::1", "fd02::3", "fd02::4"]
    programs.batch("ip", ["link set lo up", *(f"address add {each} dev lo nodad" for each in senders)])
    table = NftTable(chains={"out": NftChain(list(rules_by_source(sources, "drop")), OUTPUT)})
    Tables().keep(OURS, table)

    def is_dropped(source):
        with socket.socket(socket.AF_INET6 if ":" in source else socket.AF_INET, socket.SOCK_DGRAM) as sender:
            sender.bind((source, 0))
            with suppress(PermissionError):
                return not sender.sendto(b"x", (source, 9))
        return True

    listed = [each for each in senders if any(ip_address(each) in ip_network(it, strict=False) for it in sources)]
    assert list(filter(is_dropped, senders)) == listed


@pytest.mark.parametrize(
    ("given", "merged"),
    [
        (["10.0.0.0/24", "10.0.0.7", "10.0.1.0/24", "10.0.1.9/24"], {"10.0.0.0/24", "10.0.1.0/24"}),
        (["10.0.0.0/25", "10.0.0.100-10.0.0.255", "10.0.2.1 - 10.0.2.2"], {"10.0.0.0/24", "10.0.2.1-10.0.2.2"}),
        (["::/0", "fd00::1"], {"::/0"}),
        (["1-10", "10-20", "21", "ssh"], {"1-20", "21", "ssh"}),
    ],
)
def test_ranges_that_overlap_are_merged(given, merged):
    assert NftSet("type any; flags constant, interval", given).elements == merged


@pytest.mark.parametrize(
    "make",
    [
        lambda: NftChain("drop"),
        lambda: NftSet("type ipv4_addr", "10.0.0.1"),
        lambda: NftSet("type ipv4_addr; flags dynamic", ["10.0.0.1"]),
        lambda: NftSet("type ipv4_addr; flags interval; auto-merge"),
        lambda: NftTable(chains={"two words": NftChain()}),
        lambda: NftTable({"same": NftSet("type mark")}, {"same": NftMap("type mark : mark")}),
    ],
)
def test_what_could_not_be_kept_is_refused_at_once(make):
    with pytest.raises((TypeError, ValueError)):
        make()


@in_own_network
def test_a_check_does_not_wait_for_a_slow_load():
    tables, is_loading, may_end = Tables(), threading.Event(), threading.Event()

    def slowly(*_, **__):
        is_loading.set()
        may_end.wait()

    with mock.patch("netmuster.agent.linux.nft.run", slowly), ThreadPoolExecutor() as pool:
        pool.submit(tables.keep, OURS, TABLE)
        try:
            assert is_loading.wait(10)
            assert pool.submit(tables.are_intact).result(10)
        finally:
            may_end.set()
