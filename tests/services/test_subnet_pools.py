"""Subnet pools: their prefixes, and the subnets that come from them."""

import random
from concurrent.futures import ThreadPoolExecutor
from ipaddress import ip_network

import pytest

from netmuster.extensions.server import statements

V4 = {"prefixes": ["10.8.0.0/16"], "min_prefixlen": 20, "default_prefixlen": 24, "max_prefixlen": 28}
V6 = {"prefixes": ["2001:db8::/32"], "min_prefixlen": 48, "default_prefixlen": 64}


def asking(caller, pool, **values):
    """The values of a subnet from that pool, on a new network unless one is given."""
    network_id = values.pop("network_id", None) or caller.create("networks")["id"]
    return {"network_id": network_id, "ip_version": pool["ip_version"], "subnetpool_id": pool["id"]} | values


def take(caller, pool, **values):
    return caller.create("subnets", asking(caller, pool, **values))


def refusal(status, caller, pool, **values):
    return caller.refused(status, "POST", "/subnets", {"subnet": asking(caller, pool, **values)})


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        (["10.0.1.0/24", "10.0.0.7/24", "10.0.0.0/25", "9.0.0.0/8"], (4, ["9.0.0.0/8", "10.0.0.0/23"], "8", "8", "32")),
        (["2001:DB8::/48"], (6, ["2001:db8::/48"], "64", "64", "128")),
    ],
)
def test_a_pool_merges_its_prefixes_and_has_neutron_s_defaults(shared_cloud, given, shown):
    pool = shared_cloud.member.create("subnetpools", prefixes=given)

    keys = ("ip_version", "prefixes", "min_prefixlen", "default_prefixlen", "max_prefixlen")
    assert tuple(pool[key] for key in keys) == shown
    assert pool in shared_cloud.member.get(f"/subnetpools?min_prefixlen={shown[2]}&sort_key=max_prefixlen&sort_dir=asc")


@pytest.mark.parametrize(
    ("values", "status", "says"),
    [
        ({"prefixes": []}, 400, "at least 1"),
        ({"prefixes": ["10.0.0.0/8", "2001:db8::/32"]}, 400, "2001:db8::/32 is not IPv4"),
        ({"prefixes": ["96.0.0.0/3"]}, 400, "overlaps 127.0.0.0/8"),
        ({"prefixes": ["fc00::/6"]}, 400, "overlaps fe80::/10"),
        ({"prefixes": [f"10.{n // 100}.{n % 100 * 2}.0/24" for n in range(257)]}, 400, "at most 256"),
        ({"min_prefixlen": 25}, 400, "min_prefixlen (25) <= default_prefixlen (24)"),
        ({"max_prefixlen": "33"}, 400, "max_prefixlen (33) <= 32"),
        ({"min_prefixlen": "-1"}, 400, "from 1 to 128"),
        ({"min_prefixlen": True}, 400, "expected a number"),
        ({"default_quota": -1}, 400, "default_quota"),
        ({"shared": True}, 403, "admin role"),
        ({"is_default": True}, 403, "admin role"),
    ],
)
def test_a_bad_pool_is_refused_with_the_cause(shared_cloud, values, status, says):
    assert says in shared_cloud.member.refused(status, "POST", "/subnetpools", {"subnetpool": V4 | values})["message"]


@pytest.mark.parametrize(
    ("pool", "asked", "cidr", "gateway"),
    [
        (V4, {}, "10.8.0.0/24", "10.8.0.1"),
        (V4, {"prefixlen": "26", "gateway_ip": None}, "10.8.0.0/26", None),
        (V4, {"cidr": "10.8.7.0/25"}, "10.8.7.0/25", "10.8.7.1"),
        (V4, {"cidr": "0.0.0.0/27", "gateway_ip": "0.0.0.30"}, "10.8.0.0/27", "10.8.0.30"),
        (V4, {"gateway_ip": "10.8.9.254"}, "10.8.9.0/24", "10.8.9.254"),
        (V6, {"ipv6_address_mode": "slaac"}, "2001:db8::/64", "2001:db8::1"),
        (V6, {"cidr": "::/56"}, "2001:db8::/56", "2001:db8::1"),
        (V6, {"cidr": "2001:db8:ffff:ffff::/112"}, "2001:db8:ffff:ffff::/112", "2001:db8:ffff:ffff::1"),
    ],
)
def test_each_way_to_ask_for_a_subnet(shared_cloud, pool, asked, cidr, gateway):
    member = shared_cloud.member
    pool = member.create("subnetpools", pool)

    subnet = take(member, pool, **asked)

    assert (subnet["cidr"], subnet["gateway_ip"], subnet["subnetpool_id"]) == (cidr, gateway, pool["id"])
    assert member.get(f"/subnets?subnetpool_id={pool['id']}") == [subnet]


def test_allocation_pools_count_from_the_start_of_the_chosen_block(shared_cloud):
    pool = shared_cloud.member.create("subnetpools", V4)

    subnet = take(shared_cloud.member, pool, allocation_pools=[{"start": "0.0.0.10", "end": "0.0.0.20"}])

    assert subnet["allocation_pools"] == [{"start": "10.8.0.10", "end": "10.8.0.20"}]


@pytest.mark.parametrize(
    ("asked", "status", "says"),
    [
        ({"prefixlen": 19}, 400, "from 20 to 28, and not 19"),
        ({"cidr": "10.8.1.0/29"}, 400, "from 20 to 28, and not 29"),
        ({"cidr": "10.9.0.0/24"}, 400, "not within the prefixes"),
        ({"cidr": "10.8.0.128/25"}, 409, "overlaps another subnet"),
        ({"cidr": "10.8.0.0/23"}, 409, "overlaps another subnet"),
        ({"cidr": "10.8.1.0/24", "prefixlen": 24}, 400, "not both"),
        ({"use_default_subnetpool": True}, 400, "not both"),
        ({"ip_version": 6}, 400, "is not IPv6"),
        ({"cidr": "::/24"}, 400, "is not IPv4"),
        ({"gateway_ip": "::1"}, 400, "is not IPv4"),
        ({"allocation_pools": [{"start": "10.8.1.5", "end": "10.8.1.9"}]}, 400, "10.8.1.5 needs a cidr"),
        ({"dns_nameservers": ["192.0.2.1", "192.0.2.1"]}, 400, "twice"),
        ({"subnetpool_id": None, "prefixlen": 24}, 400, "prefixlen needs subnetpool_id"),
        ({"subnetpool_id": None}, 400, "needs cidr, subnetpool_id"),
    ],
)
def test_a_refused_subnet_takes_nothing(shared_cloud, asked, status, says):
    member = shared_cloud.member
    pool = member.create("subnetpools", V4)
    take(member, pool)

    assert says in refusal(status, member, pool, **asked)["message"]
    assert take(member, pool)["cidr"] == "10.8.1.0/24"


@pytest.mark.parametrize("key", ["prefixlen=24", "use_default_subnetpool=true"])
def test_what_only_a_request_has_is_no_filter(shared_cloud, key):
    assert "invalid attribute for filtering" in shared_cloud.member.refused(400, "GET", f"/subnets?{key}")["message"]


@pytest.mark.slow
def test_a_pool_agrees_with_a_plain_set_of_addresses(shared_cloud):
    """Over random subnets and changes of prefixes, it refuses just what the set has no room for."""
    member, chance = shared_cloud.member, random.Random(7)
    pool = member.create("subnetpools", prefixes=["10.0.0.0/25"], min_prefixlen=24)
    network_id, whole = member.create("networks")["id"], ip_network("10.0.0.0/24")
    held, subnets = set(ip_network("10.0.0.0/25")), {}

    for _ in range(250):
        used, length = set().union(*subnets.values()), chance.randint(26, 30)
        places = list(whole.subnets(new_prefix=length))
        block, step = chance.choice(places), chance.choice(["any", "any", "this", "free", "add", "remove"])
        if step in ("any", "this"):
            asked = {"prefixlen": length} if step == "any" else {"cidr": str(block)}
            fitting = [each for each in (places if step == "any" else [block]) if set(each) <= held - used]
            reply = member.request("POST", "/subnets", {"subnet": asking(member, pool, network_id=network_id, **asked)})
            assert reply.status_code in ((201,) if fitting else (400, 409)), reply.text
            if fitting:
                subnet = reply.json()["subnet"]
                assert ip_network(subnet["cidr"]) in fitting
                subnets[subnet["id"]] = set(ip_network(subnet["cidr"]))
        elif step != "free":
            reply = member.request("PUT", f"/subnetpools/{pool['id']}/{step}_prefixes", {"prefixes": [str(block)]})
            assert reply.status_code == (400 if step == "remove" and used & set(block) else 200), reply.text
            if reply.ok:
                held = held | set(block) if step == "add" else held - set(block)
                assert {each for prefix in reply.json()["prefixes"] for each in ip_network(prefix)} == held
        elif subnets:
            member.delete("subnets", id := chance.choice(list(subnets)))
            del subnets[id]

    assert len(subnets) > 3
    assert member.refused(400, "DELETE", f"/subnetpools/{pool['id']}")["type"] == "SubnetPoolDeleteError"
    member.delete("networks", network_id)
    member.update("subnetpools", pool["id"], prefixes=[str(whole)])
    member.delete("networks", take(member, pool, prefixlen=24)["network_id"])
    member.delete("subnetpools", pool["id"])


def test_small_subnets_leave_large_blocks_whole(shared_cloud):
    member = shared_cloud.member
    pool = member.create("subnetpools", V4, prefixes=["10.0.0.0/23", "10.1.0.0/24"])

    cidrs = [take(member, pool, prefixlen=length)["cidr"] for length in (26, 25, 26, 23)]

    assert cidrs == ["10.1.0.0/26", "10.1.0.128/25", "10.1.0.64/26", "10.0.0.0/23"]
    assert "has no free /28" in refusal(409, member, pool, prefixlen=28)["message"]


def test_an_update_may_only_grow_the_prefixes(shared_cloud):
    member = shared_cloud.member
    pool = member.create("subnetpools", V4)

    error = member.refused(400, "PUT", f"/subnetpools/{pool['id']}", {"subnetpool": {"prefixes": ["10.8.0.0/17"]}})

    assert error["type"] == "IllegalSubnetPoolPrefixUpdate"
    assert member.update("subnetpools", pool["id"], prefixes=["10.8.0.0/15"])["prefixes"] == ["10.8.0.0/15"]
    assert take(member, pool, cidr="10.9.0.0/24")


def test_racing_and_bulk_requests_get_each_block_once(shared_cloud):
    member = shared_cloud.member
    pool = member.create("subnetpools", V4, prefixes=["10.8.0.0/20"])
    bodies = [{"subnets": [asking(member, pool)] * 3} for _ in range(8)]

    with ThreadPoolExecutor(8) as threads:
        replies = list(threads.map(lambda body: member.request("POST", "/subnets", body), bodies))

    assert sorted(reply.status_code for reply in replies) == [201] * 5 + [409] * 3
    take(member, pool)  # The refused ones left the sixteenth free.
    cidrs = sorted(ip_network(each["cidr"]) for each in member.get(f"/subnets?subnetpool_id={pool['id']}"))
    assert cidrs == list(ip_network("10.8.0.0/20").subnets(new_prefix=24))


@pytest.mark.parametrize(("pool", "quota", "lengths"), [(V4, 384, (24, 25, 28)), (V6, 3, (63, 64, 126))])
def test_each_project_has_the_pool_s_quota(shared_cloud, pool, quota, lengths):
    admin, member = shared_cloud.admin, shared_cloud.member
    pool = admin.create("subnetpools", pool, shared=True, default_quota=quota)
    large, small, tiny = lengths
    take(admin, pool, prefixlen=large)
    take(member, pool, prefixlen=large)
    last = take(member, pool, prefixlen=small)

    assert refusal(409, member, pool, prefixlen=tiny)["type"] == "SubnetPoolQuotaExceeded"
    member.delete("subnets", last["id"])
    assert take(member, pool, prefixlen=tiny)


def test_a_pool_serves_only_those_it_is_shared_with_and_only_its_owner_changes_it(shared_cloud):
    admin, member = shared_cloud.admin, shared_cloud.member
    private, shared = (admin.create("subnetpools", V4, shared=each) for each in (False, True))

    assert refusal(404, member, private)["type"] == "SubnetPoolNotFound"
    assert refusal(404, member, shared, network_id=admin.create("networks")["id"])["type"] == "NetworkNotFound"
    for action in ("add_prefixes", "remove_prefixes"):
        member.refused(404, "PUT", f"/subnetpools/{private['id']}/{action}", {"prefixes": ["10.8.0.0/24"]})
        member.refused(403, "PUT", f"/subnetpools/{shared['id']}/{action}", {"prefixes": ["10.8.0.0/24"]})


def test_each_version_has_at_most_one_default_pool(shared_cloud):
    admin, member = shared_cloud.admin, shared_cloud.member
    shared = admin.create("subnetpools", V4, is_default=True, shared=True)
    private = admin.create("subnetpools", V6, is_default=True)
    default = {"subnetpool_id": None, "use_default_subnetpool": True}

    second = admin.refused(400, "POST", "/subnetpools", {"subnetpool": V4 | {"is_default": True}})

    assert shared["id"] in second["message"]
    assert admin.update("subnetpools", shared["id"], name="still")["is_default"]
    assert take(member, shared, **default)["subnetpool_id"] == shared["id"]
    assert "no default subnet pool for IPv6" in refusal(400, member, private, **default)["message"]


def test_a_network_s_subnets_of_one_version_come_from_one_pool_or_from_none(shared_cloud):
    member = shared_cloud.member
    pool, other = (member.create("subnetpools", V4, prefixes=[each]) for each in ("10.1.0.0/16", "10.2.0.0/16"))
    pooled, plain = take(member, pool)["network_id"], member.network_with_subnet()[0]["id"]

    errors = [
        refusal(400, member, other, network_id=pooled),
        refusal(400, member, pool, network_id=pooled, subnetpool_id=None, cidr="10.3.0.0/24"),
        refusal(400, member, pool, network_id=plain),
    ]

    assert {each["type"] for each in errors} == {"NetworkSubnetPoolAffinityError"}
    assert take(member, pool, network_id=pooled)
    assert take(member, member.create("subnetpools", V6), network_id=plain)


@pytest.mark.parametrize("pool", [V4, V6])
@pytest.mark.slow
def test_a_subnet_reads_no_more_rows_in_a_pool_that_has_many(cloud, monkeypatch, pool):
    member, run, counts = cloud.member, statements.run, []
    pool = member.create("subnetpools", pool, default_quota=2**40)

    def counting(*arguments):
        counts.append(len(rows := run(*arguments)))
        return rows

    def cost():
        values = asking(member, pool)
        counts.clear()
        with monkeypatch.context() as patch:
            patch.setattr(statements, "run", counting)
            member.delete("subnets", member.create("subnets", values)["id"])
        return sum(counts)

    take(member, pool)
    alone = cost()
    many = member.expect(201, "POST", "/subnets", {"subnets": [asking(member, pool)] * 80})["subnets"]
    for subnet in many[::2]:
        member.delete("subnets", subnet["id"])

    assert 0 < cost() < alone + 20


def test_a_pool_that_is_smaller_than_its_default_size_says_what_to_do(shared_cloud):
    member = shared_cloud.member
    pool = member.create("subnetpools", prefixes=["10.64.0.0/12"])

    assert "no free /8. That is its default size. Ask for a smaller" in refusal(409, member, pool)["message"]
    assert refusal(409, member, pool, prefixlen=9)["message"].endswith("no free /9.")
