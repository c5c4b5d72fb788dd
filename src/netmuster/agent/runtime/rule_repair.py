"""Puts back the host's nftables tables when another program flushes or edits them."""

from collections.abc import Mapping

from netmuster.agent.linux.nft import Tables
from netmuster.extensions.agent.step import WHOLE_HOST, Step
from netmuster.model.state import WantedState


class RuleRepair(Step[None]):
    """A step of its own, so that an extension's table which no longer loads fails nobody else's work."""

    noun = "nftables rules"

    def __init__(self, tables: Tables) -> None:
        self._tables = tables

    def plan(self, wanted: WantedState) -> Mapping[str, None]:
        return {WHOLE_HOST: None}

    def ensure(self, id: str, spec: None) -> None:
        self._tables.repair()

    def is_intact(self, id: str, spec: None) -> bool:
        return self._tables.are_intact()
