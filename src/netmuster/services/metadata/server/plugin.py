"""The `metadata` plugin, which every server has. Hosts do nothing with its values until there is a secret."""

import re
from collections.abc import Iterator
from functools import partial

from netmuster.extensions import FixedIp
from netmuster.extensions.server import (
    Item,
    Publisher,
    Row,
    ServicePlugin,
    Settings,
    Transaction,
    is_service_port,
    work_topic,
)
from netmuster.services.metadata.model import Instance, sign
from netmuster.services.metadata.settings import Upstream, service_of

_FITS_A_HEADER = re.compile(r"[!-~]+")


def plugin(settings: Settings) -> ServicePlugin:
    secret = settings.section("DEFAULT", Upstream).metadata_proxy_shared_secret
    return ServicePlugin(
        "metadata",
        needs=("dhcp",),  # Which has the hosts of a network's routers follow its topic too.
        publishers=(Publisher(Instance.kind, "ports", partial(_instance, secret)),),
        for_all_hosts=(service_of(settings),),
    )


def _instance(secret: str, tx: Transaction, port: Row) -> Iterator[Item]:
    project_id, device_id = port["project_id"], port["device_id"]
    if all(map(_FITS_A_HEADER.fullmatch, (device_id, project_id))) and not is_service_port(port):
        fixed_ips = tuple(FixedIp(**ip) for ip in port["fixed_ips"] if ":" not in ip["ip_address"])
        signature = secret and sign(secret, device_id)
        instance = Instance(port["id"], project_id, device_id, signature, port["mac_address"], fixed_ips)
        yield Item(work_topic(port["network_id"]), instance)
