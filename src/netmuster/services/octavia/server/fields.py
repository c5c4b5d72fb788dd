"""The kinds of attribute that Octavia's collections share."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field

from netmuster.extensions.server import OWNED, OWNER, Attribute, Unsupported, fixed, object_model, writable
from netmuster.extensions.server.values import NOT_BOOLEAN, Body, Label, Text
from netmuster.services.lbaas.model import PROVIDER


class Reference(Body):
    id: str


def number(least: int, most: int) -> Any:
    return Annotated[int, Field(ge=least, le=most), NOT_BOOLEAN]


def optional(name: str, type: Any, default: Any, recorded: bool | None = None) -> Attribute:
    """Null stands for its default, which is how clients unset it."""
    nullable = Annotated[type | None, AfterValidator(lambda value: default if value is None else value)]
    return writable(name, nullable, default, recorded=recorded)


def unsupported(what: str) -> Unsupported:
    return Unsupported(f"Provider '{PROVIDER}' does not support a requested option: {what}.")


def except_for(*names: str) -> AfterValidator:
    """Annotates one of Octavia's choices with those that are not built."""

    def check(value: str) -> str:
        if value in names:
            raise unsupported(value)
        return value

    return AfterValidator(check)


def unbuilt(name: str, usual: Any = None) -> Attribute:
    """An option that is not built. It shows its usual value, and clients may send that or an empty one."""

    def check(value: object) -> Any:
        if value and value != usual:
            raise unsupported(name)
        return usual

    return writable(name, Annotated[Any, BeforeValidator(check)], usual, recorded=True)


def nested(name: str, attributes: Sequence[Attribute], *but: str) -> type[BaseModel]:
    """The type of a part that is made inside its whole's request, without the keys that would name that."""
    given = [each for each in attributes if each.create is OWNER and each.name not in but]
    return object_model(f"Nested{name}", given, creating=True)


def parts(name: str, type: Any) -> Attribute:
    """A list that is given in full at creation, and shown as references."""
    listed = Annotated[list[type] | None, AfterValidator(lambda value: value or [])]
    return replace(fixed(name, listed), shown_type=list[dict[str, Any]])


PortNumber = number(1, 65535)
_Tags = Annotated[list[Label], Field(max_length=255), AfterValidator(lambda tags: sorted(set(tags)))]
_Time = Annotated[str, AfterValidator(lambda text: text.removesuffix("Z") + "Z")]  # As it is stored, for filters.

COMMON = (
    *OWNED,
    optional("admin_state_up", bool, True),
    optional("tags", _Tags, []),
    Attribute("provisioning_status"),
    Attribute("operating_status"),
    Attribute("created_at", _Time),
    Attribute("updated_at", _Time),
)
NAME, DESCRIPTION = optional("name", Text, ""), optional("description", Text, "")
Token = Annotated[str, Field(pattern=r"^[A-Za-z0-9!#$%&*+.^_`|~-]{1,255}$")]  # A header's or a cookie's name.
