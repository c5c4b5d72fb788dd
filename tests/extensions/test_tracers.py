"""An add-on's step in a trace."""

import pytest

from netmuster.extensions import server as api
from tests.support.pages import PROJECT, code_blocks
from tests.support.tracing import decider, trace


def guide_s_tracer():
    page = (PROJECT / "docs/extensions-server.md").read_text()
    (code,) = (each for each in code_blocks(page, "python") if each.startswith("class MailTracer"))
    exec(code, names := dict(vars(api)))
    return names["MailTracer"]


class Broken(api.Tracer):
    def entering(self, port, packet):
        raise KeyError("oops")


@pytest.fixture
def ends(cloud):
    """Two ports that are ACTIVE, of which the first requires `no_mail`."""
    cloud.join("host1")
    network, _ = cloud.admin.network_with_subnet(enable_dhcp=False)
    ports = [cloud.admin.create("ports", {"binding:host_id": "host1"}, network_id=network["id"]) for _ in "ab"]
    cloud.settle()
    require = lambda tx: tx.note(tx.table("port"), ports[0]["id"], required_extensions=["no_mail"])  # noqa: E731
    cloud.call(cloud.server.database.write(require))
    return ports


def test_an_add_on_s_tracer_decides_and_one_that_is_missing_or_broken_is_named(cloud, ends):
    traced = trace(cloud.admin, *ends, tcp=25)
    assert (decider(traced), traced["complete"], "the extension no_mail" in traced["warnings"][0]) == (
        None,
        False,
        True,
    )

    tracers = cloud.call(cloud.server.database.read(lambda tx: tx.registry.tracers))
    tracers.append(guide_s_tracer())
    assert decider(trace(cloud.admin, *ends, tcp=25)) == ("port", ends[0]["id"])
    assert trace(cloud.admin, *ends, tcp=26)["complete"]

    tracers.insert(0, Broken)
    traced = trace(cloud.admin, *ends, tcp=26)
    assert (decider(traced), traced["warnings"]) == (
        None,
        ["Broken failed, and is left out. The server's log says why."],
    )
