"""What a call raises. Code that fails in the sandbox is not among these: see Run.status."""

from typing import Any


class BerthError(Exception):
    """`code` and `status` are the service's. `request_id` finds the call in its log."""

    def __init__(
        self,
        message: str,
        code: str | None = None,
        status: int | None = None,
        request_id: str | None = None,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(message)
        self.code = code
        self.status = status
        self.request_id = request_id
        self.retry_after = retry_after


class InvalidRequest(BerthError):
    """A bad value, or an unknown field."""


class Unauthorized(BerthError):
    """No valid key."""


class Forbidden(BerthError):
    """The key's role does not allow it."""


class NotFound(BerthError):
    """No such session, file, tool or template."""


class Conflict(BerthError):
    """A turn is open or has ended, or a name is in use."""


class Gone(BerthError):
    """The session is retired, or was deleted during the call."""


class TooLarge(BerthError):
    """Past a limit, which the message names."""


class Busy(BerthError):
    """Refused for now. Send it again after `retry_after` seconds."""


class Unavailable(BerthError):
    """The service cannot work now. Behind replicas, the call may have taken effect."""


class Unreachable(BerthError):
    """No connection could be made, so nothing was sent."""


class OutcomeUnknown(BerthError):
    """The worker or the connection was lost. The call may have taken effect."""


class CommitFailed(BerthError):
    """A turn's work is not stored. Its worker is kept for a while, to mend the cause."""


BY_STATUS: dict[int, type[BerthError]] = {
    400: InvalidRequest,
    401: Unauthorized,
    403: Forbidden,
    404: NotFound,
    409: Conflict,
    410: Gone,
    413: TooLarge,
    429: Busy,
    502: OutcomeUnknown,
    503: Unavailable,
    504: OutcomeUnknown,
}


def refusal(status: int, body: Any, request_id: str | None, retry_after: object) -> BerthError:
    """The body may be a proxy's, and so anything."""
    error = body.get("error") if isinstance(body, dict) else None
    error = error if isinstance(error, dict) else {}
    seconds = str(retry_after)
    return BY_STATUS.get(status, BerthError)(
        error.get("message", f"the status is {status}, and the reply is not Berth's"),
        error.get("code"),
        status,
        request_id,
        float(seconds) if seconds.isdecimal() else None,
    )
