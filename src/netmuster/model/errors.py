"""Errors whose message is written for the person who has to act on it."""

from typing import ClassVar, overload


class NetmusterError(Exception):
    """An expected failure. It is shown as one line, never as a traceback."""


class ApiError(NetmusterError):
    """A refused request: `Conflict(message)`, or `Conflict(type, message)` to give Neutron's name for the cause."""

    status: ClassVar[int] = 500
    type = "HTTPInternalServerError"  # The name that clients match on.
    retry_after: int | None = None
    is_passing = False  # Its cause should be gone in a moment, so the server tries again before it refuses.

    @overload
    def __init__(self, message: str) -> None: ...

    @overload
    def __init__(self, type: str, message: str) -> None: ...

    def __init__(self, type: str = "", message: str | None = None) -> None:  # type: ignore[misc]
        if message is None:
            type, message = "", type
        super().__init__(message)
        self.type = type or self.type


class BadRequest(ApiError):
    """400: the request makes no sense. Raise it with a message, or with Neutron's type and a message."""

    status, type = 400, "BadRequest"


class Unauthorized(ApiError):
    status, type = 401, "HTTPUnauthorized"


class NotAllowed(ApiError):
    """403: the caller may not do this. Raise it with a message, or with Neutron's type and a message."""

    status, type = 403, "PolicyNotAuthorized"


class NotFound(ApiError):
    """404: it is not there, or not for this caller. Raise it with a message, or with Neutron's type and a message."""

    status, type = 404, "NotFound"


class MethodNotAllowed(ApiError):
    status, type = 405, "HTTPMethodNotAllowed"


class RequestTimeout(ApiError):
    status, type = 408, "HTTPRequestTimeout"


class Conflict(ApiError):
    """409: something else stands in the way. Raise it with a message, or with Neutron's type and a message."""

    status, type = 409, "Conflict"


class PreconditionFailed(ApiError):
    status, type = 412, "RevisionNumberConstraintFailed"


class TooLarge(ApiError):
    status, type = 413, "HTTPRequestEntityTooLarge"


class TooMany(ApiError):
    """429: the caller must wait. Raise it with what there were too many of, and the seconds to wait."""

    status, type = 429, "TooManyRequests"

    def __init__(self, what: str, seconds: int) -> None:
        super().__init__(f"There have been too many {what}. Try again in {seconds} s.")
        self.retry_after = seconds


class Unsupported(ApiError):
    """501: the API defines it, and this server has not built it. Raise it with a message."""

    status, type = 501, "HTTPNotImplemented"


class Unavailable(ApiError):
    """503: the same request may succeed later. Raise it with a message, or with Neutron's type and a message."""

    status, type = 503, "ServiceUnavailable"
    retry_after = 2


class InvalidInput(BadRequest):
    """400: a value cannot be used. Raise it with a message, or with Neutron's type and a message."""

    type = "InvalidInput"

    def __str__(self) -> str:
        return f"Invalid input for operation: {super().__str__()}"


def brief(text: str) -> str:
    """An error's text as one line that can be sent and stored, whatever it holds."""
    return " ".join(text.encode(errors="replace").decode().replace("\0", " ").split())[:1000]
