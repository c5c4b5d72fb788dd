"""The API as Python calls. A refusal is raised with the server's own reason."""

from pathlib import Path
from typing import Any, Self
from urllib.parse import quote, urlencode

import keystoneauth1.exceptions
import yaml
from keystoneauth1.adapter import Adapter
from keystoneauth1.identity.v3 import Password
from keystoneauth1.session import Session

from netmuster.model.errors import NetmusterError
from netmuster.model.proxies import keep_loopback_direct

Json = dict[str, Any]
_TIMEOUT = 30


class Refusal(NetmusterError):
    """The server's answer was an error. The text is its reason."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status  # HTTP's.


class Unreachable(NetmusterError):
    pass


class Client:
    """One user's calls to the API. A collection is its path, such as "ports" or "qos/policies"."""

    def __init__(self, session: Session, region: str | None = None, interface: str = "public") -> None:
        session.timeout = session.timeout or _TIMEOUT  # On the session, so that it holds for the login too.
        keep_loopback_direct(session.session)
        self._adapter = Adapter(session, service_type="network", region_name=region, interface=interface)

    @classmethod
    def from_environment(cls) -> Self:
        """The cloud that `openstack` would use."""
        # Imported here, since it takes a good part of a second.
        from openstack.config import OpenStackConfig
        from openstack.exceptions import ConfigException

        try:
            cloud = OpenStackConfig().get_one()
            return cls(cloud.get_session(), cloud.get_region_name(), str(cloud.get_interface("network") or "public"))
        except (ConfigException, keystoneauth1.exceptions.ClientException, yaml.YAMLError) as error:
            raise NetmusterError(
                f"Cannot tell which cloud to use: {' '.join(str(error).split()).rstrip('.')}. "
                "Set OS_CLOUD=netmuster, and OS_CLIENT_CONFIG_FILE to the server's clouds.yaml (which must parse)."
            ) from None

    @classmethod
    def from_file(cls, path: Path, cloud: str = "netmuster", url: str | None = None) -> Self:
        """From a clouds.yaml that a server wrote, whatever the environment says. `url` is another server's."""
        entry = yaml.safe_load(path.read_bytes())["clouds"][cloud]
        return cls(
            Session(
                Password(**entry["auth"] | ({"auth_url": f"{url}/v3"} if url else {})), verify=entry.get("cacert", True)
            )
        )

    @property
    def url(self) -> str:
        return str(self._adapter.get_endpoint()).rstrip("/")

    def call(self, method: str, path: str, body: object = None) -> Any:
        """`path` is under /v2.0."""
        try:
            reply = self._adapter.request(f"/v2.0{path}", method, json=body, raise_exc=False)
        except keystoneauth1.exceptions.HttpError as error:
            raise Refusal(error.http_status, f"Cannot log in: {error}") from None
        except keystoneauth1.exceptions.ClientException as error:
            url = getattr(self._adapter.session.auth, "auth_url", "its address")
            raise Unreachable(f"Cannot reach the server at {url}: {_first_cause(error)}") from None
        if reply.ok:
            return reply.json() if reply.content else None
        try:
            raise Refusal(reply.status_code, reply.json()["NeutronError"]["message"])
        except (ValueError, KeyError, TypeError):
            raise Refusal(reply.status_code, f"The server answered {reply.status_code} {reply.reason}.") from None

    def list(self, collection: str, **filters: object) -> list[Json]:
        reply = self.call("GET", f"/{collection}?{urlencode(filters, doseq=True)}")
        return list(next(iter(reply.values())))

    def show(self, collection: str, id: str) -> Json:
        return self._member(self.call("GET", _path(collection, id)))

    def create(self, collection: str, **values: object) -> Json:
        return self._member(self.call("POST", f"/{collection}", {_singular(collection): values}))

    def update(self, collection: str, id: str, **changes: object) -> Json:
        return self._member(self.call("PUT", _path(collection, id), {_singular(collection): changes}))

    def delete(self, collection: str, id: str) -> None:
        self.call("DELETE", _path(collection, id))

    def find(self, collection: str, name_or_id: str) -> Json:
        """The one member with that id or name."""
        noun = _singular(collection)
        found = self.list(collection, id=name_or_id) or self.list(collection, name=name_or_id)
        if not found:
            raise Refusal(404, f"No {noun} has the name or id {name_or_id!r}.")
        if len(found) > 1:
            raise Refusal(409, f"{len(found)} {noun}s are named {name_or_id!r}. Give an id.")
        return found[0]

    @staticmethod
    def _member(reply: Json) -> Json:
        return dict(next(iter(reply.values())))


def _first_cause(error: BaseException) -> BaseException:
    """Such as "Connection refused", from under the layers that each library wraps it in."""
    earlier = error.__cause__ or error.__context__
    return _first_cause(earlier) if earlier else error


def _path(collection: str, id: str) -> str:
    return f"/{collection}/{quote(id, safe='')}"


def _singular(collection: str) -> str:
    name = collection.rpartition("/")[2].replace("-", "_")
    return f"{name[:-3]}y" if name.endswith("ies") else name[:-1]
