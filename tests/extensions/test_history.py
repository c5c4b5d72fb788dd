"""An add-on is in the history with no work of its own, and its secrets are not."""

from sqlalchemy import Integer, String, Table

from netmuster.extensions import server as api
from netmuster.extensions.server.values import Body, Cidr, Text

metadata = api.new_metadata()
tunnels = Table(
    "vpn_tunnels",
    metadata,
    *api.owned_columns(),
    *(api.required(name, String(255)) for name in ("name", "peer", "psk", "comment", "ike", "private_key")),
    api.required("pin", Integer),
)
leases = Table(
    "vpn_leases",
    metadata,
    *api.owned_columns(),
    *(api.required(name, String(255)) for name in ("address", "cookie")),
    info={"history": api.Recorded("lease", ["address"], project_key="project_id")},
)


class Ike(Body):
    peer: Cidr
    passphrase: Text


class Tunnels(api.Resource):
    name = "vpn_tunnel"
    table = tunnels
    attributes = (
        *api.OWNED,
        api.writable("name", Text, ""),
        api.writable("peer", Cidr, api.REQUIRED),
        api.writable("psk", Text, ""),
        api.writable("ike", Ike | None, None),
        api.writable("pin", int, 0, recorded=False),
        api.writable("comment", Text, "", recorded=True),
    )

    def create(self, tx, values):
        return tx.insert(tunnels, values | {"ike": str(values["ike"]), "private_key": "hush-4"})


def lease(call):
    call.tx.insert(leases, {"project_id": call.tx.caller.project_id, "address": "10.0.0.7", "cookie": "hush-5"})


def vpn(settings):
    routes = [
        api.Route("POST", "/vpn_leases", lease, api.Access.MEMBER, "Lease an address", 204),
        api.Route("PUT", "/vpn_unlock/{code}", lambda call: None, api.Access.MEMBER, "Unlock the gateway", 204),
    ]
    return api.ServicePlugin(
        "vpn", collections=[Tunnels()], routes=routes, on_start=lambda tx: metadata.create_all(tx.connection)
    )


def test_an_add_on_s_writes_are_events_without_its_secrets(cloud, install):
    install("netmuster.service_plugins", "vpn", vpn)
    member = cloud.start(default={"service_plugins": ["vpn"]}).member
    hushed = {"psk": "hush-1", "ike": {"peer": "10.0.0.0/8", "passphrase": "hush-2"}, "pin": 86421357}

    tunnel = member.create("vpn_tunnels", hushed, name="office", peer="192.0.2.0/24", comment="hello")
    member.update("vpn_tunnels", tunnel["id"], psk="hush-3", peer="10.0.0.0/8")
    member.expect(204, "POST", "/vpn_leases")
    member.expect(204, "PUT", "/vpn_unlock/hush-6")

    made, changed, leased, unlocked = member.get("/events")
    assert made["changes"][0]["new"] == {"name": "office", "peer": "192.0.2.0/24", "comment": "hello"}
    assert set(made["changes"][0]["withheld"]) == hushed.keys()
    assert changed["message"] == "demo changed vpn tunnel office: peer, psk."
    assert (leased["resource_type"], leased["changes"][0]["new"]) == ("lease", {"address": "10.0.0.7"})
    assert cloud.events("action") == ["demo called PUT /v2.0/vpn_unlock/{code} (unlock the gateway)."]
    assert unlocked["kind"] == "action"
    assert not any(it in str(cloud.admin.get("/events")) for it in ("hush", "86421357"))
