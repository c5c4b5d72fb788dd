"""What a page is made from."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from netmuster.console.api import Api, Json
from netmuster.console.sessions import Viewer

View = tuple[str, Json]  # A template, and its values.
Handler = Callable[["Visit"], Awaitable[View | str]]  # A string is the path to go to.


@dataclass(frozen=True, slots=True)
class Visit:
    api: Api
    viewer: Viewer
    extensions: frozenset[str]  # The API's aliases, which tell what is switched on.
    given: dict[str, str]  # The path's parameters, with the query or the form.

    def __getitem__(self, key: str) -> str:
        return self.given.get(key, "").strip()

    @property
    def project_id(self) -> str:
        """An administrator may look at any."""
        return (self.viewer.is_admin and self["project"]) or self.viewer.project_id

    def finds(self, *texts: str | None, key: str = "find") -> bool:
        """Whether one of these has what was typed into Find."""
        sought = self[key].casefold()
        return not sought or any(sought in text.casefold() for text in texts if text)
