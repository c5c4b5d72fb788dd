"""What may be said of a project or a user."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from netmuster.extensions.server.values import NULL_IS_EMPTY, Body, Label, Text
from netmuster.server.identity.passwords import hash_password


def _only(allowed: object, reason: str) -> AfterValidator:
    def check(value: object) -> object:
        if value and value != allowed:
            raise ValueError(reason)
        return value

    return AfterValidator(check)


# Hashed while the body is checked, which is before the request takes its turn at the database's one writer.
NewPassword = Annotated[str, Field(min_length=1, max_length=4096), AfterValidator(hash_password)]
_Tag = Annotated[str, Field(min_length=1, max_length=255, pattern=r"^[^,/]*$")]
Tags = Annotated[list[_Tag], Field(max_length=80), NULL_IS_EMPTY, AfterValidator(lambda tags: sorted(set(tags)))]
_NO_SECOND_FACTOR = _only(False, "a password is the only factor here")


class ProjectOptions(Body):
    immutable: bool | None = None


class UserOptions(Body):
    lock_password: bool | None = None
    # These four hold for everyone, since no account is ever locked, and no password expires.
    ignore_lockout_failure_attempts: bool | None = None
    ignore_password_expiry: bool | None = None
    ignore_change_password_upon_first_use: bool | None = None
    ignore_user_inactivity: bool | None = None
    multi_factor_auth_enabled: Annotated[bool | None, _NO_SECOND_FACTOR] = None
    multi_factor_auth_rules: Annotated[list[Any] | None, _NO_SECOND_FACTOR] = None


# Kept as properties, these would seem to have done what they say.
_NOT_PROPERTIES = {
    *("links", "parent", "parents", "subtree", "domain", "federated", "is_enabled", "disabled"),
    *("password_hash", "password_expires_at", "original_password"),
    *ProjectOptions.model_fields,
    *UserOptions.model_fields,
}


class Fields(BaseModel):
    """Any other key is a property, which is kept and shown, as by Keystone."""

    model_config = ConfigDict(extra="allow", defer_build=True)

    id: Text | None = None
    name: Label = Field(default_factory=str)  # Not a plain "", which OpenAPI would offer as a valid default.
    description: Text | None = None
    enabled: bool = True
    domain_id: Literal["default"] | None = None

    @model_validator(mode="after")
    def _check_properties(self) -> Self:
        for key in self.model_extra or ():
            if key in _NOT_PROPERTIES or key == "password":
                is_option = key in ProjectOptions.model_fields | UserOptions.model_fields
                raise ValueError(f"'{key}' belongs in 'options'" if is_option else f"'{key}' cannot be set")
        return self


class ProjectFields(Fields):
    parent_id: Annotated[Text | None, _only("default", "a project cannot be inside another")] = None
    is_domain: Annotated[bool | None, _only(False, "there is only one domain")] = None
    tags: Tags = Field(default_factory=list)
    options: ProjectOptions | None = None


class UserFields(Fields):
    email: Text | None = None
    default_project_id: Text | None = None
    password: NewPassword | None = None
    options: UserOptions | None = None
