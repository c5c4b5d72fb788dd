"""What makes this package a plugin of `openstack`. Every run of that command imports this, so it imports nothing."""

from typing import Any

API_NAME = "netmuster"
API_VERSION_OPTION = "os_netmuster_api_version"
DEFAULT_API_VERSION = "2"
API_VERSIONS = {"2": "openstack.network.v2"}


def make_client(manager: Any) -> Any:
    return manager.sdk_connection.network


def build_option_parser(parser: Any) -> Any:
    return parser
