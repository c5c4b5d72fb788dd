"""The API for rotating keys, and what `status` says of a rotation that is under way."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Literal

from pydantic import Field, StrictBool

from netmuster.extensions.server.plugin import Alias, ServicePlugin
from netmuster.extensions.server.routes import Access, Call, Route
from netmuster.extensions.server.transaction import Row, Transaction, timestamp
from netmuster.extensions.server.values import NOT_BOOLEAN, Body, Uuid
from netmuster.model.errors import Conflict, InvalidInput
from netmuster.server.fleet import authority, encryption, host_keys
from netmuster.server.fleet.join_tokens import JoinTokens
from netmuster.server.fleet.naming import some_of
from netmuster.server.identity import token_key
from netmuster.server.store.keyring import Keyring, fingerprint_of
from netmuster.server.store.tables import nsdb_hosts, tunnel_zone_hosts
from netmuster.server.transport import tls
from netmuster.server.transport.certificates import Certificates

_DAY = 86400
_GRACE = 7 * _DAY


class _Asked(Body):
    key: Literal["ca", "token_key", "host"]
    now: StrictBool = False
    grace: Annotated[int, Field(ge=0, le=365 * _DAY), NOT_BOOLEAN] | None = None
    host_ids: Annotated[list[Uuid], Field(min_length=1, max_length=10_000)] | None = None


class RotationRequest(Body):
    rotation: _Asked


class Rotations:
    def __init__(self, certificates: Certificates, join_tokens: JoinTokens) -> None:
        self._certificates, self._join_tokens = certificates, join_tokens

    def plugin(self) -> ServicePlugin:
        return ServicePlugin(
            "rotation",
            aliases=(Alias("netmuster-rotations", "Rotations", "Replaces the CA, the tokens' key and hosts' keys."),),
            routes=(
                Route("GET", "/keys", self._show, Access.ADMIN, "Show the fleet's keys and their rotations"),
                Route("POST", "/rotations", self._rotate, Access.ADMIN, "Replace a key", body=RotationRequest),
            ),
        )

    def _show(self, call: Call) -> Row:
        tx, keys = call.tx, Keyring.read(call.tx)
        ca = {
            "fingerprint": fingerprint_of(keys.authority),
            "since": timestamp(tls.issued_at(keys.authority)),
            "next": fingerprint_of(keys.next.authority) if keys.next else None,
            "waiting_for": list(authority.obstacles(tx, keys)),
            "hosts_behind": [
                {"name": it["name"], "alive": it["alive"], "reports": it["trusts"] is not None}
                for it in authority.hosts_behind(tx, keys)
            ],
            "in_effect": self._certificates.authorities == keys.authorities,  # On this server, and in its ca.pem.
            "ca_file": self._certificates.trust_under(keys.authorities),
        }
        since = timestamp(keys.token_key_since) if keys.token_key_since else None
        tokens = {"since": since, "former_until": _former_until(tx, keys)}
        keyed_at = encryption.keyed_at(tx)
        tunnels = encryption.describe(tx) | {"since": timestamp(keyed_at) if keyed_at else None}
        return {"keys": {"ca": ca, "token_key": None if _uses_keystone(tx) else tokens, "tunnels": tunnels}}

    def _rotate(self, call: Call) -> Row:
        tx, asked, tokens = call.tx, call.body.rotation, {}
        if asked.grace is not None and (asked.key != "ca" or asked.now):
            raise InvalidInput("Only the CA has a grace, and none if it is replaced now.")
        if (asked.key == "host") != bool(asked.host_ids):
            raise InvalidInput("Give host_ids if the key is a host's, and only then.")
        if asked.key == "host":
            for host in [tx.get(nsdb_hosts, tx.load("host", id)["id"]) for id in dict.fromkeys(asked.host_ids)]:
                if asked.now:
                    host_keys.revoke(tx, host)
                    tokens[host["id"]] = self._join_tokens.for_a_new_key(tx, host["id"])
                else:
                    host_keys.ask_for_new(tx, host)
                if tx.find(tunnel_zone_hosts, host_id=host["id"]):
                    encryption.owe_rotation(tx)  # Its WireGuard key is kept in the same folder.
        elif asked.key == "token_key":
            if _uses_keystone(tx):
                raise Conflict("Conflict", "With auth_strategy = keystone the tokens' keys are Keystone's to rotate.")
            token_key.rotate(tx, asked.now)
        elif asked.now:
            authority.replace_now(tx)
        else:
            authority.begin(tx, _GRACE if asked.grace is None else asked.grace)
        return {"rotation": self._show(call)["keys"] | {"join_tokens": tokens}}


def warnings(tx: Transaction, hosts: Sequence[Row]) -> Iterator[str]:
    keys = Keyring.read(tx)
    if keys.next:
        yield f"The CA is being rotated: {'; '.join(authority.obstacles(tx, keys)) or 'the next is taking over'}."
    behind = authority.hosts_behind(tx, keys)
    if names := [host["name"] for host in behind if host["trusts"] is not None]:
        yield f"These hosts trust a former CA until they next link: {some_of(names)}."
    if names := [host["name"] for host in behind if host["trusts"] is None]:
        yield f"These hosts cannot say whether they have dropped a former CA. Upgrade them: {some_of(names)}."
    if until := _former_until(tx, keys):
        yield f"The key that signs tokens is being rotated: the last one counts until {until}."
    if names := [host["name"] for host in hosts if host["key_state"] == host_keys.DUE]:
        yield f"These hosts owe a new key, which takes a link and an agent of this release: {some_of(names)}."
    if names := [host["name"] for host in hosts if host["key_state"] == host_keys.REVOKED]:
        yield f"These hosts' keys are revoked, and each needs the join token that was made for it: {some_of(names)}."


def _former_until(tx: Transaction, keys: Keyring) -> str | None:
    return max((timestamp(each.until) for each in token_key.still_accepted(tx, keys)), default=None)


def _uses_keystone(tx: Transaction) -> bool:
    return tx.settings.default.auth_strategy == "keystone"
