"""Errors whose message is written for the person who has to act on it."""

from typing import ClassVar


class NetmusterError(Exception):
    """An expected failure. It is shown as one line, never as a traceback."""


class ApiError(NetmusterError):
    """A refused request. `type` is the name that clients match on, and is Neutron's where it has one."""

    status: ClassVar[int] = 500
    retry_after: int | None = None
    is_passing = False  # Its cause should be gone in a moment, so the server tries again before it refuses.

    def __init__(self, type: str, message: str) -> None:
        super().__init__(message)
        self.type = type


class BadRequest(ApiError):
    status = 400


class Unauthorized(ApiError):
    status = 401


class Forbidden(ApiError):
    status = 403


class NotFound(ApiError):
    status = 404


class MethodNotAllowed(ApiError):
    status = 405


class Conflict(ApiError):
    status = 409


class PreconditionFailed(ApiError):
    status = 412


class TooLarge(ApiError):
    status = 413


class RequestTimeout(ApiError):
    status = 408


class TooMany(ApiError):
    status = 429

    def __init__(self, what: str, seconds: int) -> None:
        super().__init__("TooManyRequests", f"There have been too many {what}. Try again in {seconds} s.")
        self.retry_after = seconds


class Unavailable(ApiError):
    status = 503
    retry_after = 2


class InvalidInput(BadRequest):
    def __init__(self, reason: str) -> None:
        super().__init__("InvalidInput", f"Invalid input for operation: {reason}")


class NotAllowed(Forbidden):
    def __init__(self, message: str) -> None:
        super().__init__("PolicyNotAuthorized", message)


def brief(text: str) -> str:
    """An error's text as one line that can be sent and stored, whatever it holds."""
    return " ".join(text.encode(errors="replace").decode().replace("\0", " ").split())[:1000]
