"""What the metadata proxy's hosts are told."""

import hmac

from netmuster.extensions import FixedIp, Value


class MetadataService(Value, frozen=True):
    """From the server's settings. Its secret stays there."""

    kind = "metadata_service"
    address: str  # That guests call.
    protocol: str
    host: str
    port: int
    is_on: bool


class Instance(Value, frozen=True):
    """A guest's port that has a `device_id`."""

    kind = "instance"
    project_id: str
    device_id: str
    signature: str  # Empty if the server has no secret.
    mac: str
    fixed_ips: tuple[FixedIp, ...]  # Of IPv4.


def sign(secret: str, device_id: str) -> str:
    return hmac.new(secret.encode(), device_id.encode(), "sha256").hexdigest()
