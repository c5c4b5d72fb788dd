"""An API of its own that a plugin serves beside the network API, on the same address."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from netmuster.extensions.server.transaction import Row
from netmuster.model.errors import ApiError

QueryString = Mapping[str, list[str]]


@dataclass(frozen=True, slots=True)
class ApiRoot:
    """Where a plugin's collections and routes are, if not under /v2.0, and how that API's dialect differs."""

    service_type: str
    """Its type in the catalog and in access rules. Its endpoint is /SERVICE_TYPE."""
    name: str
    """Its name in the catalog."""
    versions: Sequence[str]
    """The next part of its paths, such as "v2". Any further ones are other spellings of the first."""
    index: Callable[[str], Row]
    """Gets the URL of its version, and returns the endpoint's own reply, which anyone may read."""
    error: Callable[[ApiError], tuple[int, Row]]
    """The status and the JSON of a refusal."""
    query: Callable[[QueryString], QueryString] = lambda query: query
    """Puts a request's query into the network API's words."""

    @property
    def endpoint(self) -> str:
        """The path that the catalog gives."""
        return f"/{self.service_type}"

    @property
    def prefix(self) -> str:
        """What its collections' and routes' paths are under."""
        return f"{self.endpoint}/{self.versions[0]}"
