"""`netmuster network`: what `openstack network set` has no option for."""

from typing import Annotated

import typer

from netmuster.cli.common import api, examples, group

app = group("Choose the networks on which hosts may make ports.", examples("netmuster network open blue"))
NetworkName = Annotated[str, typer.Argument(metavar="NETWORK", help="A network's name or id.")]


@app.command("open")
def open_to_hosts(name: NetworkName) -> None:
    """Set hosts_may_attach, so that root on any member host can make ports there, as for containers."""
    print(f"Hosts may attach to {_set(name, True)}.")


@app.command()
def close(name: NetworkName) -> None:
    """Clear hosts_may_attach. The ports that hosts have made stay."""
    print(f"Hosts may no longer attach to {_set(name, False)}.")


def _set(name: str, may_attach: bool) -> str:
    client = api()
    network = client.update("networks", client.find("networks", name)["id"], hosts_may_attach=may_attach)
    return f"network {network['id']}, of project {network['project_id']}"
