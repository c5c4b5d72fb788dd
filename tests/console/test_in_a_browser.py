import pytest

from netmuster.client.waiting import wait_for
from tests.console.estates import shop

pytestmark = pytest.mark.slow


@pytest.fixture
def page(cloud, chromium):
    chromium.log_in(cloud.url, cloud.clouds_file)
    yield chromium
    errors = chromium.errors()
    chromium.reset()
    assert errors == []


def test_a_failover_is_seen_as_it_happens(cloud, page):
    a, b, c = (cloud.join(name) for name in "abc")
    (router,) = cloud.routers(1)
    cloud.admin.update("routers", router["id"], name="edge")
    cloud.admin.create("ports", {"binding:host_id": "a"}, network_id=(network := cloud.admin.create("networks")["id"]))
    cloud.admin.create("ports", {"binding:host_id": "c"}, network_id=network)
    page.press('nav a[href="/console/map"]')
    page.await_text("router edge", f"#ring-{a.id}")
    page.driver.execute_script(f"window.stayed = true; document.getElementById('ring-{c.id}').focus()")

    a.stop(), b.loses(a, hears=[c]), c.loses(a, hears=[b])

    page.await_text("router edge", f"#ring-{b.id}")
    page.await_text("dead", f"#ring-{a.id}")
    assert page.driver.execute_script("return window.stayed && document.activeElement.id") == f"ring-{c.id}"
    assert page.text(".tunnel.cut").split()[:3] in (["a", "and", "c:"], ["c", "and", "a:"])


def test_admit_cordon_drain_and_rebalance_by_keyboard(cloud, page):
    a = cloud.join("a")
    cloud.routers(4)
    b = cloud.join("b", admit=False)

    page.press(f"#admit-{b.id}")
    page.await_text("healthy simulated", f"#host-{b.id}")
    page.press("#rebalance")
    page.await_text("2 to move")
    assert cloud.loads() == [4, 0]
    page.press("#confirm")
    wait_for(lambda: cloud.loads() == [2, 2], "the rebalance")

    page.press(f"#host-{a.id}")
    page.press("#cordon")
    page.await_text("cordoned", "h1")
    page.press("#drain")
    page.await_text("2 to move")
    page.press("#confirm")
    page.await_text("its host was drained")
    wait_for(lambda: cloud.loads() == [0, 4], "the drain")


def test_a_login_form_outlasts_its_cookie(cloud, page):
    page.driver.get(f"{cloud.url}/console/login")
    page.driver.delete_all_cookies()

    page.submit_login(cloud.clouds_file, "netmuster-demo")

    assert "demo" in page.text("#account")


def test_an_open_preview_follows_the_fleet(cloud, page):
    a = cloud.join("a")
    cloud.routers(2)
    page.driver.get(f"{cloud.url}/console/hosts/{a.id}/drain")
    page.await_text("no room", "#moves")

    cloud.join("newcomer")

    page.await_text("newcomer", "#moves [data-label=to]")
    assert "no room" not in page.text("#moves")


def test_a_tenant_sees_a_status_change_and_traces_by_keyboard(cloud, page):
    cloud.join("a")
    made = shop(cloud)
    page.log_in(cloud.url, cloud.clouds_file, "netmuster-demo")
    chip = f"#chip-{made.db['id']}"
    wait_for(lambda: page.text(f"{chip}.good"), "db to be active")

    cloud.member.update("ports", made.db["id"], admin_state_up=False)
    page.await_text("down", chip)
    cloud.member.update("ports", made.db["id"], admin_state_up=True)

    page.press("#pick")
    page.await_text("Pick where the packet starts")
    page.press(f"#node-{made.db['id']}")
    page.await_text("From db")
    page.press(f"#node-{made.web['id']}")
    page.await_text("Dropped", ".verdict")

    cloud.member.create(
        "security-group-rules", security_group_id=made.group["id"], direction="ingress", protocol="icmp"
    )

    page.await_text("Delivered", ".verdict")


def test_a_double_click_does_not_admit_the_host_that_moves_under_the_pointer(cloud, page):
    first, second = (cloud.join(name, admit=False) for name in "ab")

    def click(host, count):
        page.await_text("Admit", f"#admit-{host.id}")
        wait_for(lambda: page.run("return document.readyState") == "complete", "the page's script")
        event = "new MouseEvent('click', {bubbles: true, cancelable: true, detail: arguments[1]})"
        return page.run(
            f"return document.getElementById(arguments[0]).dispatchEvent({event})", f"admit-{host.id}", count
        )

    assert click(first, 1)
    page.await_text("healthy", f"#host-{first.id}")
    assert not click(second, 2)
    assert [host["member"] for host in cloud.admin.get("/hosts")] == [True, False]
