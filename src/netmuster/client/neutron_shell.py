"""`neutron agent-membership-...`, for the shell of python-neutronclient 9.0.0."""

from argparse import ArgumentParser, Namespace

from neutronclient.common import extension


class _Memberships(extension.NeutronClientExtension):
    resource = "agent_membership"
    resource_plural = "agent_memberships"
    object_path = "/agent_memberships"
    resource_path = "/agent_memberships/%s"
    versions = ("2.0",)
    allow_names = False


class List(extension.ClientExtensionList, _Memberships):
    """List the hosts that are members of the overlay."""

    shell_command = "agent-membership-list"
    list_columns = ("id", "agent_id", "ip_address")
    pagination_support = True
    sorting_support = True


class Show(extension.ClientExtensionShow, _Memberships):
    """Show a membership."""

    shell_command = "agent-membership-show"


class Create(extension.ClientExtensionCreate, _Memberships):
    """Admit a host to the overlay."""

    shell_command = "agent-membership-create"

    def add_known_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("-a", "--agent-id", required=True, metavar="AGENT", help="ID of its MidoNet agent.")
        parser.add_argument("--ip-address", required=True, help="Its IPv4 tunnel address.")

    def args2body(self, parsed_args: Namespace) -> dict[str, dict[str, str]]:
        return {self.resource: {"agent_id": parsed_args.agent_id, "ip_address": parsed_args.ip_address}}


class Delete(extension.ClientExtensionDelete, _Memberships):
    """Evict a host from the overlay."""

    shell_command = "agent-membership-delete"
