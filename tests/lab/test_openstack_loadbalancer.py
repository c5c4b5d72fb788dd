"""`openstack loadbalancer`, as docs/load-balancers.md has it, judged by the requests that reach members."""

import json
import re
import shlex

import pytest

from tests.support.balancers import Shop
from tests.support.cloud import run_program
from tests.support.pages import PROJECT

pytestmark = pytest.mark.slow


def test_the_manual_s_commands_make_one_that_balances(start_site):
    site = start_site(hosts=2)

    def openstack(line, status=0):
        done = run_program("openstack", *shlex.split(line), clouds=site.lab.clouds_file)
        assert done.returncode == status, f"{line}\n{done.stderr}"
        return done.stdout or done.stderr

    def shown(line):
        return json.loads(openstack(f"loadbalancer {line} -f json"))

    with Shop(site) as shop:
        for name, network in ("front", shop.front), ("back", shop.back):
            site.api.update("subnets", network["subnet"]["id"], name=name)
        page = (PROJECT / "docs/load-balancers.md").read_text().replace(" \\\n", " ")
        for name, address in ("a", "10.2.0.11"), ("b", "10.2.0.12"):
            page = page.replace(address, shop.addresses[name])
        for line in re.findall(r"^    openstack (.+)", page.partition("## Moves")[0], re.MULTILINE):
            openstack(line)
        (shop.balancer,) = shop.lb.get("loadbalancers")
        shop.await_active()

        shop.await_states(shop="ONLINE", a="ONLINE", b="ONLINE")
        assert (shop.answers(), shop.ask(path="/admin/users")["status"]) == ("aabb", 403)
        assert {each["name"]: each["operating_status"] for each in shown("member list web")} == {
            "a": "ONLINE",
            "b": "ONLINE",
        }
        openstack("loadbalancer member set web a --weight 3 --wait")
        assert shop.answers() == "aaab"
        openstack("loadbalancer member unset web a --weight --wait")
        assert shop.answers() == "aabb"
        assert shown("quota show admin")["load_balancer"] == 50
        refusal = openstack("loadbalancer listener create shop --protocol UDP --protocol-port 53", status=1)
        assert "does not support a requested option: UDP. (HTTP 501)" in refusal

        openstack("loadbalancer delete shop --cascade --wait")
        assert shown("list") == []
