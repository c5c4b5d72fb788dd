"""`openstack network agent membership ...`."""

from argparse import Namespace
from typing import Any
from urllib.parse import quote

from osc_lib import exceptions
from osc_lib.command import command

_PATH = "/agent_memberships"
_COLUMNS = {"id": "ID", "agent_id": "Agent ID", "ip_address": "IP Address"}


def _call(app: Any, method: str, path: str, **options: Any) -> Any:
    reply = app.client_manager.netmuster.request(path, method, **options)
    if not reply.ok:
        is_ours = "NeutronError" in reply.text
        raise exceptions.CommandError(reply.json()["NeutronError"]["message"] if is_ours else reply.reason)
    return reply.json() if reply.content else None


def _shown(reply: Any) -> tuple[list[str], list[Any]]:
    return sorted(_COLUMNS), [reply["agent_membership"][key] for key in sorted(_COLUMNS)]


class ListMemberships(command.Lister):
    """List the hosts that are members of the overlay"""

    def take_action(self, parsed_args: Namespace) -> tuple[list[str], list[list[Any]]]:
        members = _call(self.app, "GET", _PATH)["agent_memberships"]
        return list(_COLUMNS.values()), [[member[key] for key in _COLUMNS] for member in members]


class CreateMembership(command.ShowOne):
    """Admit a host to the overlay"""

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        parser.add_argument("-a", "--agent-id", required=True, metavar="<agent>", help="ID of its MidoNet agent")
        parser.add_argument("--ip-address", required=True, metavar="<ip-address>", help="Its IPv4 tunnel address")
        return parser

    def take_action(self, parsed_args: Namespace) -> tuple[list[str], list[Any]]:
        body = {"agent_membership": {"agent_id": parsed_args.agent_id, "ip_address": parsed_args.ip_address}}
        return _shown(_call(self.app, "POST", _PATH, json=body))


class ShowMembership(command.ShowOne):
    """Show a membership"""

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        parser.add_argument("membership", metavar="<membership>", help="Its ID")
        return parser

    def take_action(self, parsed_args: Namespace) -> tuple[list[str], list[Any]]:
        return _shown(_call(self.app, "GET", f"{_PATH}/{quote(parsed_args.membership, safe='')}"))


class DeleteMemberships(command.Command):
    """Evict hosts from the overlay"""

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        parser.add_argument("membership", nargs="+", metavar="<membership>", help="Their IDs")
        return parser

    def take_action(self, parsed_args: Namespace) -> None:
        refusals = []
        for id in parsed_args.membership:
            try:
                _call(self.app, "DELETE", f"{_PATH}/{quote(id, safe='')}")
            except exceptions.CommandError as refusal:
                refusals.append(str(refusal))
        if refusals:
            raise exceptions.CommandError(" ".join(refusals))
