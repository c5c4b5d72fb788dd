"""An open page is current, or says that it is not."""

import pytest

from netmuster.client.waiting import wait_for

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def hosts(shared_cloud):
    return [shared_cloud.join(f"host{n}") for n in range(1, 6)]


@pytest.fixture
def page(chromium, shared_cloud, hosts):
    for host in (each for each in hosts if not each.is_running):
        host.start()
    shared_cloud.await_calm()
    chromium.log_in(shared_cloud.url, shared_cloud.clouds_file)
    chromium.await_text("Live", "#live")
    yield chromium
    chromium.reset()


def visible(page):
    return page.run("return document.body.innerText")


def test_updates_go_on_while_one_types_and_leave_the_caret_alone(page, hosts):
    page.type("/", "host2")
    wait_for(lambda: not page.text(f"#host-{hosts[0].id}"), "the search")
    page.run("document.activeElement.setSelectionRange(1, 3)")

    hosts[1].die()

    page.await_text("dead", f"#host-{hosts[1].id}")
    assert "All is well" not in visible(page)
    assert page.driver.title.startswith("(1) Fleet")
    state = "const it = document.activeElement; return [it.id, it.value, it.selectionStart, it.selectionEnd]"
    assert page.run(state) == ["finder", "host2", 1, 3]


def test_an_update_keeps_a_selection_and_what_was_typed_for_a_host(page, shared_cloud):
    shared_cloud.join("waits2", admit=False)
    page.await_text("waits2", "#waiting")
    page.run("document.querySelector('#waiting [name=address]').value = '192.0.2.99'")
    page.run("getSelection().selectAllChildren(document.querySelector('#waiting a'))")

    shared_cloud.join("waits1", admit=False)

    page.await_text("waits1", "#waiting")
    assert page.run("return getSelection().toString()") == "waits2"
    assert page.run("return document.querySelector('#waiting tr:last-child [name=address]').value") == "192.0.2.99"


def test_the_focus_stays_on_the_second_of_two_like_links_while_rows_change_places(page, shared_cloud):
    first, second = shared_cloud.routers(2)
    for router, name in ((first, "b"), (second, "c")):
        shared_cloud.admin.update("routers", router["id"], name=name)
    page.driver.get(f"{shared_cloud.url}/console/work")
    page.run(f"(window.chosen = document.querySelector('#work-{second['id']} [data-label=standby] a')).focus()")

    for name, place in (("a", "first-child"), ("d", "nth-child(2)")):
        shared_cloud.admin.update("routers", second["id"], name=name)

        page.await_text(f"{name} router active", f"#work tbody tr:{place}")
        assert page.run("return document.activeElement === window.chosen")


def test_an_update_keeps_sideways_scrolling(page, shared_cloud, hosts):
    page.resize(800)
    page.driver.get(f"{shared_cloud.url}/console/map")
    page.run("document.getElementById('ring').scrollLeft = 90")

    shared_cloud.admin.update("hosts", hosts[4].id, cordoned=True)

    page.await_text("cordoned", "#ring")
    assert page.run("return document.getElementById('ring').scrollLeft") == 90


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("fetch = () => Promise.reject(new TypeError())", "cannot be reached"),
        ("fetch = async () => new Response('Bad Gateway', {status: 502})", "answered 502"),
        (
            "fetch = () => { const late = Date.now() + 11000; Date.now = () => late; return new Promise(() => {}) }",
            "No newer",
        ),
        ("document.getElementById('live').click()", "paused"),
    ],
    ids=["refused", "proxy", "silent", "paused"],
)
def test_a_page_that_is_not_current_says_so(page, fault, words):
    assert "All is well" in visible(page)

    page.run(fault)

    page.await_text(words, "#stale")
    assert page.text("#live") in ("Stale", "Paused")
    assert page.driver.title.startswith(f"({page.text('#live')})")
    assert ("Not live" in visible(page), "All is well" in visible(page)) == (True, False)


def test_it_is_live_again_after_a_restart_and_comes_back_after_a_login(page, shared_cloud):
    page.press('#tabs a[href="/console/work"]')
    page.await_text("Work", "h1")

    shared_cloud.stop()
    page.await_text("Stale", "#live")
    shared_cloud.start()
    page.await_text("Live", "#live")
    assert page.text("#stale") == ""

    shared_cloud.advance(86400 * 2)
    page.await_text("Your session has ended")
    page.submit_login(shared_cloud.clouds_file)
    assert page.driver.current_url.endswith("/console/work")
    shared_cloud.advance(-86400 * 2)
