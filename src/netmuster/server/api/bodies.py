"""Request bodies: from bytes to checked values, or to a 400 that names the attribute."""

import copy
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any, TypeGuard, TypeVar

import msgspec
from pydantic import BaseModel, ValidationError, create_model
from pydantic_core import ErrorDetails

from netmuster.extensions.server.attributes import NOBODY, fixed, object_model
from netmuster.extensions.server.collection import Collection, Resource
from netmuster.extensions.server.transaction import Row
from netmuster.extensions.server.values import Body, Tags
from netmuster.model.errors import BadRequest, InvalidInput
from netmuster.server.metering import limits

Model = TypeVar("Model", bound=BaseModel)
_MAX_DEPTH = 32
_VALUE_MARKS = b",[{"  # Outside strings, there is one for each value.
_NOT_MARKS = bytes(set(range(256)) - {*_VALUE_MARKS, *b'"'})


def decode(content: bytes) -> Any:
    if not content.strip():
        raise BadRequest("BadRequest", "Bad body request: this request needs a JSON body.")
    try:
        _check_storable(content)
        _check_size(content)
        document = msgspec.json.decode(content)
        _check_depth(document)
    except (ValueError, RecursionError) as error:
        raise BadRequest("MalformedRequestBody", f"Malformed request body: {error}.") from None
    return document


def _check_storable(content: bytes) -> None:
    if b"\\u0000" in content and b"\\u0000" in content.replace(b"\\\\", b""):
        raise ValueError("text cannot hold a NUL character")


def _check_size(content: bytes) -> None:
    """Before it is decoded, since two bytes of JSON can become eighty of Python."""
    if sum(map(content.count, _VALUE_MARKS)) <= limits.BODY_VALUES:
        return
    marks = content.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NOT_MARKS).replace(b'""', b"")
    if sum(map(len, marks.split(b'"')[::2])) > limits.BODY_VALUES:
        raise _too_many("A request's body", limits.BODY_VALUES)


def _too_many(what: str, most: int) -> BadRequest:
    return BadRequest("HTTPBadRequest", f"{what} may hold at most {most} keys and list members.")


def _check_depth(document: Any) -> None:
    """What only just decodes here would overflow the stack later, when it is stored or sent back."""
    if any(islice(_levels(document), _MAX_DEPTH - 1, None)):
        raise ValueError(f"it is nested more than {_MAX_DEPTH} levels deep")


def _levels(document: Any) -> Iterator[list[Any]]:
    """Its members, then theirs, and so on."""
    level = [document]
    while True:
        members = (each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list))
        if not (level := list(chain.from_iterable(members))):
            return
        yield level


def validate(model: type[Model], document: Any) -> Model:
    if sum(map(len, _levels(document))) > limits.OBJECT_VALUES:  # pydantic describes every fault, in a kilobyte each.
        raise _too_many("One object", limits.OBJECT_VALUES)
    try:
        return model.model_validate(document)
    except ValidationError as error:
        faults = error.errors(include_url=False, include_context=False)
        raise _refusal(next((each for each in faults if each["type"] == "extra_forbidden"), faults[0])) from None


def _refusal(fault: ErrorDetails) -> BadRequest:
    name = ".".join(map(str, fault["loc"])).removesuffix(".[key]") or "the request body"
    value = f"'{str(fault['input'])[:80]}'"
    match fault["type"]:
        case "extra_forbidden":
            message = f"Unrecognized attribute(s) '{name}'"
        case "missing":
            message = f"Failed to parse request. Required attribute '{name}' not specified"
        case "bool_parsing" | "bool_type":
            return InvalidInput(f"{value} cannot be converted to boolean, for {name}.")
        case "model_type":
            message = f"Invalid input for {name}. Reason: expected a JSON object."
        case "value_error":
            message = f"Invalid input for {name}. Reason: {fault['msg'].removeprefix('Value error, ')}."
        case _:
            shown = "" if "password" in name else f", not {value}"
            message = f"Invalid input for {name}. Reason: {fault['msg']}{shown}."
    return BadRequest("HTTPBadRequest", message)


def envelope(name: str, key: str, content: Any) -> type[BaseModel]:
    fields: dict[str, Any] = {key: (content, ...)}
    return create_model(name, __base__=Body, **fields)


def has_tag_routes(it: Collection) -> TypeGuard[Resource]:
    """As in Neutron. A collection whose `tags` are writable has them changed as any attribute is."""
    are_writable = any(each.name == "tags" and each.update is not NOBODY for each in it.attributes)
    return isinstance(it, Resource) and "tags" in it.table.c and not are_writable


class Bodies:
    """Checks the bodies that create and update the members of one collection."""

    def __init__(self, collection: Collection) -> None:
        self._collection = collection
        self.title = collection.name.title().replace("_", "")
        has_tags = has_tag_routes(collection)
        self._attributes = [
            fixed("tags", Tags) if has_tags and it.name == "tags" else it for it in collection.attributes
        ]
        creatable = [each for each in self._attributes if each.create is not NOBODY]
        updatable = [each for each in collection.attributes if each.update is not NOBODY]
        self.create_model = object_model(f"{self.title}Create", creatable, creating=True)
        self.update_model = object_model(f"{self.title}Update", updatable)

    def for_create(self, document: Any) -> Row | list[Row]:
        """A list stands for a bulk request."""
        plural = self._collection.plural
        if not (isinstance(document, dict) and plural in document):
            return self._new(self._unwrap(document, self._collection.json_name))
        members = self._unwrap(document, plural)
        if not isinstance(members, list) or not 0 < len(members) <= limits.BULK:
            raise BadRequest("HTTPBadRequest", f"'{plural}' must be a list of 1 to {limits.BULK} objects")
        return [self._new(self._bare(member)) for member in members]

    def for_update(self, document: Any) -> Row:
        given = self._object(self._unwrap(document, self._collection.json_name))
        for each in self._collection.attributes:
            if each.name in given and each.update is NOBODY:
                raise BadRequest("HTTPBadRequest", f"Cannot update read-only attribute {each.name}")
        return validate(self.update_model, given).model_dump(by_alias=True, exclude_unset=True)

    def _new(self, member: Any) -> Row:
        given = self._object(member)
        for each in self._attributes:
            if each.name in given and each.create is NOBODY:
                raise BadRequest("HTTPBadRequest", f"Attribute '{each.name}' not allowed in POST")
        values = validate(self.create_model, given).model_dump(by_alias=True, exclude_unset=True)
        return copy.deepcopy(self._collection.defaults) | values

    def _bare(self, member: Any) -> Any:
        """In a bulk request, Neutron also takes each member wrapped as it would be alone."""
        name = self._collection.json_name
        is_wrapped = isinstance(member, dict) and member.keys() == {name} and name not in self._collection.known_keys
        return member[name] if is_wrapped else member

    def _object(self, member: Any) -> Row:
        if not isinstance(member, dict):
            raise BadRequest("HTTPBadRequest", f"Object '{self._collection.json_name}' contains invalid data")
        return member

    @staticmethod
    def _unwrap(document: Any, key: str) -> Any:
        if not isinstance(document, dict) or key not in document:
            raise BadRequest("HTTPBadRequest", f"Unable to find '{key}' in request body")
        if len(document) > 1:
            raise BadRequest("HTTPBadRequest", f"Unrecognized attribute(s) '{min(document.keys() - {key})}'")
        return document[key]
