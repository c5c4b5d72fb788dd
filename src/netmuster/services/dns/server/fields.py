"""What names add to networks, ports and floating IPs."""

from collections.abc import Callable, Collection
from functools import partial
from typing import Annotated, ClassVar

from pydantic import AfterValidator, BeforeValidator
from sqlalchemy import Column, ColumnElement, Table, bindparam, func, literal_column, select

from netmuster.extensions.server import (
    Attribute,
    ExtraFields,
    Filter,
    InvalidInput,
    Row,
    Transaction,
    fixed,
    grouped,
    writable,
)
from netmuster.extensions.server.values import Text
from netmuster.services.dns.names import LONGEST_DOMAIN, LONGEST_NAME, generated_label, is_name
from netmuster.services.dns.server import claims
from netmuster.services.dns.server.tables import floating_names, network_domains, port_names
from netmuster.services.dns.settings import DnsSettings

_DOMAINS = select(network_domains.c.id, network_domains.c.dns_domain)
_PORT_NAMES = select(*port_names.c["id", "dns_name", "label", "is_served"])
_FLOATING_NAMES = select(*floating_names.c["id", "dns_name", "dns_domain"])
_LONGEST_LABEL = select(func.max(func.length(port_names.c.label))).where(port_names.c.network_id == bindparam("id"))


def _name(text: str) -> str:
    if text and not (text.isascii() and is_name(text.lower())):
        raise ValueError(
            f"'{text}' is no DNS name. Each part between dots has up to 63 letters, digits and inner dashes"
        )
    return text.lower()


def _short_enough(domain: str) -> str:
    if len(domain.rstrip(".")) > LONGEST_DOMAIN:
        raise ValueError(f"a domain may have at most {LONGEST_DOMAIN} characters")
    return domain


DnsName = Annotated[Text, BeforeValidator(lambda it: "" if it is None else it), AfterValidator(_name)]
Domain = Annotated[DnsName, AfterValidator(_short_enough)]


def _filter(owner: str, column: Column[str]) -> Filter:
    """What has no row has the empty name."""

    def condition(values: list[str]) -> ColumnElement[bool]:
        id, named = literal_column(f"{owner}.id", column.type), select(column.table.c.id)
        matches = id.in_(named.where(column.in_([value.lower() for value in values])))
        return matches | id.not_in(named) if "" in values else matches

    return condition


class NetworkFields(ExtraFields):
    resource = "network"
    attributes = (writable("dns_domain", Domain, "", recorded=True),)
    filters: ClassVar[dict[str, Filter]] = {"dns_domain": _filter("networks", network_domains.c.dns_domain)}

    def present(self, tx: Transaction, rows: list[Row]) -> None:
        domains = grouped(tx, _DOMAINS, [row["id"] for row in rows])
        for row in rows:
            row["dns_domain"] = "".join(domains[row["id"]])

    def save(self, tx: Transaction, row: Row, given: Row, is_new: bool) -> None:
        domain: str | None = given.get("dns_domain")
        if domain is None or domain == ("" if is_new else "".join(grouped(tx, _DOMAINS, [row["id"]])[row["id"]])):
            return
        _check_fits(tx.values(_LONGEST_LABEL, id=row["id"])[0] or 0, domain.rstrip(".") or _fleets_domain(tx))
        tx.delete(network_domains, {"id": row["id"]})
        if domain:
            tx.insert(network_domains, {"id": row["id"], "dns_domain": domain})
        if not is_new:
            tx.touch(tx.table("network"), row["id"])


class PortFields(ExtraFields):
    resource = "port"
    attributes = (writable("dns_name", DnsName, "", recorded=True), Attribute("dns_assignment", list[dict[str, str]]))
    filters: ClassVar[dict[str, Filter]] = {"dns_name": _filter("ports", port_names.c.dns_name)}

    def present(self, tx: Transaction, rows: list[Row]) -> None:
        names = grouped(tx, _PORT_NAMES, [row["id"] for row in rows])
        domains = _domains_of(tx, {row["network_id"] for row in rows})
        for row in rows:
            row["dns_name"], label, is_served = next(iter(names[row["id"]]), ("", "", False))
            row["dns_assignment"] = [
                {"ip_address": address, "hostname": hostname, "fqdn": f"{hostname}.{domains[row['network_id']]}."}
                for address in (ip["ip_address"] for ip in row["fixed_ips"])
                for hostname in [label if is_served else generated_label(address)]
            ]

    def save(self, tx: Transaction, row: Row, given: Row, is_new: bool) -> None:
        if (name := given.get("dns_name")) is None or (is_new and not name):
            return
        earlier = tx.first(port_names, id=row["id"])
        if name == (earlier["dns_name"] if earlier else ""):
            return
        if earlier:
            claims.give_up(tx, earlier)
        if name:
            claims.claim(tx, row, name, _label(name, _domains_of(tx, [row["network_id"]])[row["network_id"]]))
        if not is_new:
            tx.touch(tx.table("port"), row["id"])


class FloatingIpFields(ExtraFields):
    resource = "floatingip"
    attributes = (fixed("dns_name", DnsName, "", recorded=True), fixed("dns_domain", Domain, "", recorded=True))
    filters: ClassVar[dict[str, Filter]] = {
        key: _filter("floating_ips", floating_names.c[key]) for key in ("dns_name", "dns_domain")
    }

    def present(self, tx: Transaction, rows: list[Row]) -> None:
        names = grouped(tx, _FLOATING_NAMES, [row["id"] for row in rows])
        for row in rows:
            row["dns_name"], row["dns_domain"] = next(iter(names[row["id"]]), ("", ""))

    def save(self, tx: Transaction, row: Row, given: Row, is_new: bool) -> None:
        name, domain = given.get("dns_name"), given.get("dns_domain")
        if name and domain and not name.endswith("."):
            _check_fits(len(name), domain.rstrip("."))
            own = {"id": row["id"], "project_id": row["project_id"], "address": row["floating_ip_address"]}
            tx.insert(floating_names, own | given)
        elif name or domain:
            raise InvalidInput("A floating IP takes dns_name, with no dot at its end, and dns_domain together.")


def deleted_with_its_owner(table: Table) -> Callable[[Transaction, Row | None, Row | None], None]:
    return partial(_on_change, table)


def _on_change(table: Table, tx: Transaction, before: Row | None, after: Row | None) -> None:
    if before and after is None and (own := tx.first(table, id=before["id"])):
        tx.delete(table, own)


def _fleets_domain(tx: Transaction) -> str:
    return tx.settings.section("DEFAULT", DnsSettings).over().domain


def _domains_of(tx: Transaction, network_ids: Collection[str]) -> dict[str, str]:
    own, usual = grouped(tx, _DOMAINS, network_ids), _fleets_domain(tx)
    return {id: "".join(own[id]).rstrip(".") or usual for id in network_ids}


def _label(name: str, domain: str) -> str:
    if (label := name.removesuffix(f".{domain}.")).endswith("."):
        raise InvalidInput(f"A dns_name that ends with a dot must end with its network's domain, {domain}.")
    _check_fits(len(label), domain)
    return label


def _check_fits(length: int, domain: str) -> None:
    if length + 1 + len(domain) > LONGEST_NAME:
        raise InvalidInput(f"With the domain {domain}, a dns_name would have over {LONGEST_NAME} characters.")
