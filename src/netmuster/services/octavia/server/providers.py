"""The providers. There is one, which also answers to the names that clients send unasked."""

from netmuster.extensions.server import Attribute, Computed, Row, Transaction
from netmuster.services.lbaas.model import PROVIDER

DESCRIPTIONS = {
    PROVIDER: "One haproxy on a host with the lbaas role and a standby on another.",
    "amphora": f"Another name for {PROVIDER}.",
    "octavia": f"Another name for {PROVIDER}.",
}


class Providers(Computed):
    name, json_name = "loadbalancer_provider", "provider"
    path = "/lbaas/providers"
    operations = frozenset({"list"})
    attributes = (Attribute("name"), Attribute("description"))

    def everything(self, tx: Transaction) -> list[Row]:
        return [{"name": name, "description": description} for name, description in DESCRIPTIONS.items()]

    def load(self, tx: Transaction, id: str) -> Row:
        raise self.not_found(id)
