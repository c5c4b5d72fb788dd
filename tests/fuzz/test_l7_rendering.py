"""Whatever Octavia's API accepts, the real haproxy loads, with a tenant's text as one word."""

import random
import shlex
import subprocess
from pathlib import Path

import pytest

from netmuster.extensions.server import InvalidInput
from netmuster.services.lbaas.agent import octavia
from netmuster.services.lbaas.agent.configuration import configuration
from netmuster.services.lbaas.agent.l7 import quoted
from netmuster.services.lbaas.agent.plan import Wiring
from netmuster.services.octavia.server import coherence
from netmuster.services.octavia.server.patterns import check_pattern
from tests.support.balancers import HEALTH, Octavia, listener, pool, rule
from tests.support.http import LBAAS

pytestmark = pytest.mark.slow

OF_TEXT = [*"\n\r\t \"'\\#;,{}$%()[]/:=-\u2028é!*|`~&^", "${HOME}", "%[src]", "-f", "--", "if", "a", "b.c"]
OF_PATTERNS = [
    *"()[]{}^$.|*+?\\-:=,!#'\" aZ09",
    *(
        "(?:",
        "(?i)",
        "(?=",
        "(?!",
        "(?<=",
        "(?P<n>",
        "(?#",
        "(*",
        "[^",
        "[:",
        ":]",
        "[[:alpha:]]",
        "[a-z]",
        "[\\d-",
        "[.",
        ".]",
    ),
    *(
        "{2}",
        "{,2}",
        "{2,}",
        "{0}",
        "{3,1}",
        "{255}",
        "{9,99}",
        "){40}",
        "\\b",
        "\\Z",
        "\\1",
        "\\x4",
        "\\xff",
        "\\u0041",
        "\\]",
    ),
]


def loads(folder, text):
    (file := folder / "haproxy.cfg").write_text(text)
    done = subprocess.run(["haproxy", "-c", "-f", file], capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stderr


def rendered(cloud, host):
    cloud.settle()
    wanted = host.simulated.host.wanted
    (balancer,) = octavia.plan(wanted, Wiring(wanted)).values()
    return configuration(balancer, Path("/run"), is_rootless=True).text


def test_each_pattern_that_is_accepted_compiles(tmp_path):
    rng, accepted = random.Random(0), set()
    largest = [
        "(" + "[a-z0-9]" * 5 + "){42}",
        "([ab]){179}",
        "((([ab]){3,5}){3,3}){2}",
        "[ab]{255}" * 28,
        "(" * 127 + ")" * 127,
    ]
    for text in ("".join(rng.choices(OF_PATTERNS, k=rng.randint(1, 7))) for _ in range(60_000)):
        try:
            check_pattern(text)
            accepted.add(text)
        except InvalidInput:
            pass
    for text in largest:
        check_pattern(text)

    assert len(accepted) > 2000
    lines = "".join(f"  acl a{n} path -m reg -- {quoted(text)}\n" for n, text in enumerate([*accepted, *largest]))
    loads(tmp_path, f"frontend f\n  mode http\n  bind :80\n{lines}")


def test_text_is_one_word_wherever_it_goes(cloud, tmp_path):
    host, lb, rng = cloud.join("a"), Octavia(cloud.member), random.Random(0)
    redirect = {
        "action": "REDIRECT_TO_URL",
        "redirect_url": "http://a",
        "rules": [rule("HEADER", "CONTAINS", "a", key="a")],
    }
    web = pool(
        {"address": "10.0.0.9", "protocol_port": 80}, healthmonitor=HEALTH | {"type": "HTTPS", "http_version": 1.1}
    )
    subnet_id = cloud.member.network_with_subnet(enable_dhcp=False)[1]["id"]
    made = lb.create("loadbalancers", vip_subnet_id=subnet_id, listeners=[listener(80, web, l7policies=[redirect])])
    (policy,), (web,) = made["listeners"][0]["l7policies"], made["pools"]
    lb.update("pools", web, session_persistence={"type": "APP_COOKIE", "cookie_name": "a"})
    its_rule, monitor = (
        (f"l7policies/{policy['id']}/rules/{policy['rules'][0]['id']}", "rule"),
        (f"healthmonitors/{web['healthmonitor_id']}", "healthmonitor"),
    )
    places = [
        (*its_rule, lambda text: {"value": text}),
        (*its_rule, lambda text: {"key": text}),
        (f"l7policies/{policy['id']}", "l7policy", lambda text: {"redirect_url": f"http://a/{text}"}),
        (f"pools/{web['id']}", "pool", lambda text: {"session_persistence": {"cookie_name": text}}),
        (*monitor, lambda text: {"url_path": f"/{text}"}),
        (*monitor, lambda text: {"domain_name": text}),
    ]
    taken = set()
    lb.update("healthmonitors", web["healthmonitor"], domain_name="a")
    shape = [len(shlex.split(line)) for line in rendered(cloud, host).splitlines()]

    for _ in range(60):
        for n, (path, key, body) in enumerate(places):
            text = "".join(rng.choices(OF_TEXT, k=rng.randint(1, 3)))
            status = cloud.member.request("PUT", f"/{LBAAS}/{path}", {key: body(text)}).status_code
            assert status in (200, 400)
            taken |= {n} if status == 200 else set()
        loads(tmp_path, text := rendered(cloud, host))
        words = [shlex.split(line) for line in text.split("\n")[:-1]]
        assert list(map(len, words)) == shape
        assert {line[-1] for line in words if line[:1] == ["acl"]} == {lb.get(its_rule[0])["value"]}
    assert len(taken) == len(places)


def test_the_largest_load_balancer_loads(cloud, tmp_path):
    host, lb, most = cloud.join("a"), Octavia(cloud.member), coherence.MOST
    subnet_id = cloud.member.network_with_subnet(enable_dhcp=False)[1]["id"]
    longest = {
        f"timeout_{name}": 24 * 86_400_000 for name in ("client_data", "member_connect", "member_data", "tcp_inspect")
    }
    monitor = HEALTH | {"delay": 86400, "timeout": 86400}
    policies = [
        {"action": "REJECT", "rules": [rule("HOST_NAME", "REGEX", "'" * 255, invert=True)] * coherence.MOST_RULES}
    ]
    listeners = [
        listener(
            port, pool(lb_algorithm="SOURCE_IP_PORT", healthmonitor=monitor), connection_limit=2**31 - 1, **longest
        )
        for port in range(1, most["listeners"] + 1)
    ]
    listeners[0]["l7policies"] = policies
    made = lb.create("loadbalancers", vip_subnet_id=subnet_id, listeners=listeners)
    members = [{"address": "10.0.0.9", "protocol_port": port} for port in range(1, most["members"] + 1)]
    lb.expect(202, "PUT", f"pools/{made['pools'][0]['id']}/members", {"members": members})

    loads(tmp_path, text := rendered(cloud, host))

    assert text.count(" 10.0.0.9:") == most["members"]
