"""One browser, and servers that share a real PostgreSQL behind one name."""

from contextlib import ExitStack

import pytest

from tests.console.visitor import Visitor
from tests.server.test_several_servers import Servers

pytestmark = pytest.mark.slow


def turn_to(visitor, server):
    """Cookies go by the host's name and not by the port, so this is as if a load balancer had chosen."""
    visitor.url = f"{server.url}/console"
    return visitor


def test_a_session_works_at_every_server_outlives_its_own_and_ends_at_all(tmp_path, postgres, own_database):
    with ExitStack() as stack:
        servers = Servers(tmp_path, stack, postgres, own_database)
        first, second, third = (servers.add() for _ in range(3))
        host = second.join("a")
        visitor, copy = (stack.enter_context(Visitor(first)) for _ in range(2))

        key = visitor.csrf("/login")
        assert turn_to(visitor, second).log_in("netmuster", csrf=key).url == visitor.url  # The first one's form.
        turn_to(visitor, first).log_in("netmuster")
        form = {"csrf": visitor.csrf(), "cordoned": "True"}
        copy.cookies.update(visitor.cookies)
        assert all(turn_to(copy, each).is_logged_in for each in servers.all)

        first.stop()
        assert turn_to(visitor, second).post(f"{visitor.url}/hosts/{host.id}/cordon", form).ok
        assert third.admin.get(f"/hosts/{host.id}")["cordoned"]

        turn_to(visitor, third).log_out()
        first.start()
        assert not any(turn_to(copy, each).is_logged_in for each in servers.all)
