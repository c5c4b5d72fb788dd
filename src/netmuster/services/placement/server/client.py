"""Calls to Placement. Each reads first and writes only what differs, so repeating a sync changes nothing."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import keystoneauth1.exceptions
from keystoneauth1.adapter import Adapter

from netmuster.extensions import NetmusterError
from netmuster.extensions.server import Row, open_session
from netmuster.services.placement.model import Rebooking
from netmuster.services.placement.server.providers import Provider, provider_id
from netmuster.services.placement.settings import Placement

_TRIES = 10
_OUR_TRAITS = ("CUSTOM_PHYSNET_", "CUSTOM_VNIC_TYPE_", "CUSTOM_NETWORK_TUNNEL_")  # An operator may add others.
_GENERATION = "resource_provider_generation"
_OWNER = ("project_id", "user_id")
_RACED = "placement.concurrent_update"

Amounts = Mapping[str, int]  # By resource class.
Share = tuple[str, str]  # A consumer, and a provider.


class Unreachable(NetmusterError):
    """Nothing will work for any agent just now."""


class _Refused(NetmusterError):
    def __init__(self, message: str, code: str) -> None:
        super().__init__(message)
        self.code = code


class PlacementClient:
    def __init__(self, settings: Placement, origin: str) -> None:
        self._may_create_root = settings.create_root_provider
        self._adapter = Adapter(
            open_session(settings, origin),
            service_type="placement",
            region_name=settings.region_name,
            interface=list(settings.valid_interfaces),
            endpoint_override=settings.endpoint_override,
            additional_headers={"OpenStack-API-Version": "placement 1.37"},
        )

    def provide(self, providers: Sequence[Provider]) -> None:
        # Every root first: without one, nothing at all is written.
        roots = {name: self._root(name) for name in {each.root for each in providers}}
        for each in providers:
            path = f"/resource_providers/{each.id}"
            identity = {"name": each.name, "parent_provider_uuid": each.parent_id or roots[each.root]}
            found = self._call("GET", path, missing_is_fine=True)
            if found is None:
                self._call("POST", "/resource_providers", identity | {"uuid": each.id})
            elif not identity.items() <= found.items():
                self._call("PUT", path, identity)
            self._set_traits(path, each.traits)
            self._set_inventories(path, each.inventories)

    def remove(self, ids: Sequence[str]) -> None:
        """Placement refuses while one still has allocations."""
        for id in ids:
            self._call("DELETE", f"/resource_providers/{id}", missing_is_fine=True)

    def rebook(self, rebookings: Sequence[Rebooking]) -> Callable[[], object]:
        """All or nothing. Returns what takes it back."""
        owners: dict[str, Row] = {}
        made = self._add({(each.consumer, each.provider): each.changes_to for each in rebookings}, owners)
        return partial(self._add, {share: partial(_opposite, added) for share, added in made.items()}, owners)

    def _add(
        self, changes: Mapping[Share, Callable[[Amounts], Amounts]], owners: dict[str, Row]
    ) -> dict[Share, Amounts]:
        """Each change is a function of what is held. `owners` outlasts a consumer, which goes with its last share."""
        tries_left = _TRIES
        while True:
            found = {id: self._call("GET", f"/allocations/{id}") for id in {consumer for consumer, _ in changes}}
            owners |= {id: {key: it[key] for key in _OWNER} for id, it in found.items() if it["allocations"]}
            added, wanted = {}, {}
            for (consumer, provider), change in changes.items():
                shares = found[consumer]["allocations"]
                held = shares.pop(provider, {}).get("resources", {})
                added[consumer, provider] = more = change(held)
                sums = {name: held.get(name, 0) + more.get(name, 0) for name in {*held, *more}}
                if resources := {name: amount for name, amount in sums.items() if amount > 0}:
                    shares[provider] = {"resources": resources}
                if consumer in owners:
                    generation = found[consumer].get("consumer_generation")
                    wanted[consumer] = owners[consumer] | {"allocations": shares, "consumer_generation": generation}
                elif resources:
                    raise NetmusterError(f"Placement has no allocation for {consumer}, though its port names one.")
            try:
                if wanted:
                    self._call("POST", "/allocations", wanted)
                return added
            except _Refused as refusal:
                if refusal.code != _RACED or not (tries_left := tries_left - 1):
                    raise

    def _root(self, name: str) -> str:
        for found in self._call("GET", "/resource_providers", params={"name": name})["resource_providers"]:
            return str(found["uuid"])
        if not self._may_create_root:
            raise NetmusterError(
                f"Placement has no provider named {name}. Nova makes it; if it uses another name, set [linux_bridge] "
                "resource_provider_hypervisors. Where there is no Nova, set [placement] create_root_provider = true."
            )
        return str(self._call("POST", "/resource_providers", {"name": name, "uuid": provider_id(f"/{name}")})["uuid"])

    def _set_traits(self, path: str, traits: list[str]) -> None:
        def revise(found: list[str]) -> list[str]:
            for trait in set(traits) - set(found):
                self._call("PUT", f"/traits/{trait}")
            wanted = {*traits, *(trait for trait in found if not trait.startswith(_OUR_TRAITS))}
            return found if set(found) == wanted else sorted(wanted)

        self._replace(path, "traits", revise)

    def _set_inventories(self, path: str, inventories: dict[str, Row]) -> None:
        wanted = {name: {"max_unit": 2**31 - 1} | each for name, each in inventories.items()}
        self._replace(path, "inventories", lambda found: wanted)

    def _replace(self, path: str, part: str, revise: Callable[[Any], object]) -> None:
        """Whoever else writes to a provider, as each allocation does, raises its generation and makes us start over."""
        for tries_left in reversed(range(_TRIES)):
            found = self._call("GET", f"{path}/{part}")
            if (wanted := revise(found[part])) == found[part]:
                return
            try:
                self._call("PUT", f"{path}/{part}", {part: wanted, _GENERATION: found[_GENERATION]})
                return
            except _Refused as refusal:
                if refusal.code != _RACED or not tries_left:
                    raise

    def _call(self, method: str, path: str, body: object = None, missing_is_fine: bool = False, **more: Any) -> Any:
        try:
            reply = self._adapter.request(path, method, json=body, raise_exc=False, **more)
        except keystoneauth1.exceptions.ClientException as error:
            raise Unreachable(f"Cannot reach Placement: {str(error).partition(': HTTP')[0]}") from None
        if reply.status_code == 404 and missing_is_fine:
            return None
        try:
            document = reply.json() if reply.content else None
            if reply.ok:
                return document
            fault = document["errors"][0]  # type: ignore[index]
        except (ValueError, LookupError, TypeError):
            raise Unreachable(f"Placement answered {method} {path} with {reply.status_code} {reply.reason}.") from None
        reason = " ".join(fault.get("detail", reply.reason).split())
        raise _Refused(f"Placement refused {method} {path}: {reason}", fault.get("code", ""))


def _opposite(added: Amounts, held: Amounts) -> Amounts:
    return {name: -amount for name, amount in added.items()}
