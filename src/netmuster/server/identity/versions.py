"""How a client finds the identity API, which shares the root of its address with the network API."""

from netmuster.extensions.server.routes import Access, Call, Route
from netmuster.extensions.server.transaction import Row
from netmuster.model.errors import NotFound
from netmuster.server.api.discovery import network_version
from netmuster.server.api.dispatch import V2_LOGIN, token_of
from netmuster.server.identity.queries import strict


def version_routes() -> list[Route]:
    return [
        Route("GET", "/", _versions, Access.PUBLIC, "List the API versions"),
        strict(Route("GET", "/v3", _version, Access.PUBLIC, "Show the identity API's version")),
        Route("POST", V2_LOGIN, _refuse_v2, Access.PUBLIC, "Refuse a login by the identity API's version 2"),
    ]


def _versions(call: Call) -> Row:
    """Whoever has a token came by the catalog's entry for networks, and expects that API's versions alone."""
    if token_of(call.headers):
        return {"versions": [network_version(call)]}
    both = [network_version(call), _version(call)["version"]]
    # Keystone wraps its list and Neutron does not. To log in, gophercloud can read only Keystone's.
    return {"versions": {"values": both} if "gophercloud/" in call.headers.get("user-agent", "") else both}


def _version(call: Call) -> Row:
    return {
        "version": {
            "id": "v3.14",
            "status": "stable",
            "updated": "2020-04-07T00:00:00Z",
            "links": [{"rel": "self", "href": f"{call.base_url}/v3/"}],
            "media-types": [{"base": "application/json", "type": "application/vnd.openstack.identity-v3+json"}],
        }
    }


def _refuse_v2(call: Call) -> None:
    """Given no domain at all, keystoneauth takes the oldest version in the list, which is the network API's."""
    raise NotFound("HTTPNotFound", f"This is the network API. Name a domain, or use the auth URL {call.base_url}/v3.")
