"""This host's private WireGuard keys. They go from its state folder to its devices, and nowhere else."""

from base64 import b64decode, b64encode
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from msgspec import DecodeError, Struct, json

from netmuster.model.files import write_private

FILE = "wireguard.json"


class _Kept(Struct, frozen=True):
    host_id: str  # A machine that joins again as another host must not bring the first one's keys.
    keys: dict[int, bytes]


def private_keys(state_dir: Path, host_id: str, paths: Collection[int], new: Collection[int]) -> dict[int, str]:
    """By path. Those of `new` are made if need be, and those of paths that the fleet has left are forgotten."""
    kept = _Kept(host_id, {})
    with suppress(FileNotFoundError, DecodeError):  # A key that is lost costs only a new one.
        kept = json.decode((state_dir / FILE).read_bytes(), type=_Kept)
    keys = {
        path: key for path, key in kept.keys.items() if path in paths and kept.host_id == host_id and len(key) == 32
    }
    keys |= {path: X25519PrivateKey.generate().private_bytes_raw() for path in new if path not in keys}
    if keys != kept.keys:
        write_private(state_dir / FILE, json.encode(_Kept(host_id, keys)))
    return {path: b64encode(key).decode() for path, key in keys.items()}


def public_key(private: str) -> str:
    return b64encode(X25519PrivateKey.from_private_bytes(b64decode(private)).public_key().public_bytes_raw()).decode()


def forget(state_dir: Path) -> None:
    (state_dir / FILE).unlink(missing_ok=True)
