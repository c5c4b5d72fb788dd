"""Loads named entry points through stevedore, and says what is wrong when one cannot be loaded."""

from collections.abc import Iterable, Mapping, Sequence
from importlib.metadata import EntryPoint
from typing import Any, TypeVar

from stevedore.named import NamedExtensionManager

from netmuster.model.entries import installed
from netmuster.model.errors import NetmusterError

T = TypeVar("T")


def usual_name(name: str) -> str:
    """Neutron's files know some features by other names. An entry leads from each to the feature's package."""
    synonym = installed("netmuster.synonyms").get(name)
    return synonym.module.rpartition(".")[2] if synonym else name


def built_in(entries: Mapping[str, EntryPoint]) -> tuple[str, ...]:
    return tuple(sorted(name for name, entry in entries.items() if entry.module.startswith("netmuster.")))


def check_installed(names: Iterable[str], choices: Iterable[str], origin: str) -> None:
    if unknown := sorted(set(names) - set(choices)):
        listed = ", ".join(sorted(choices)) or "none"
        raise NetmusterError(
            f"{origin} names {', '.join(unknown)}, which is not installed. Those installed are: {listed}."
        )


def cannot_load(entry: EntryPoint, error: BaseException) -> NetmusterError:
    return NetmusterError(f"Cannot load {entry.name} from {entry.value}: {error!r}.")


class Loader(NamedExtensionManager[T]):
    """Builds each named class with no arguments, in the order of the names."""

    def __init__(self, group: str, names: Sequence[str], base: type[Any], origin: str) -> None:
        check_installed(names, installed(group), origin)
        super().__init__(group, list(dict.fromkeys(names)), True, name_order=True, on_load_failure_callback=_refuse)
        self.loaded: dict[str, T] = {each.name: each.obj for each in self.extensions if each.obj is not None}
        for name, built in self.loaded.items():
            if not isinstance(built, base):
                raise NetmusterError(f"Cannot load {name}: an entry of {group} must be a subclass of {base.__name__}.")

    def list_entry_points(self) -> list[EntryPoint]:
        return list(installed(self.namespace).values())  # stevedore's own would keep a cache in the home folder.


def _refuse(manager: object, entry: EntryPoint, error: BaseException) -> None:
    raise cannot_load(entry, error) from error
