"""A part of the cycle that builds nothing of its own to find and remove."""

from collections.abc import Collection, Iterable

from netmuster.extensions.agent.role import Builder, Spec

WHOLE_HOST = "of this host"  # The id, where a step has one spec.


class Step(Builder[Spec]):
    def found(self) -> Iterable[str]:
        return ()

    def remove(self, ids: Collection[str]) -> None:
        pass

    def is_intact(self, id: str, spec: Spec) -> bool:
        return True
