"""One exception tree, arranged by the caller's next move."""


class CitewellError(Exception):
    """A failure with a stable code and a message that a person can act on. It never holds a secret."""

    code = "error"
    status = 500

    def __init__(self, message: str, *, code: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.code = code or self.code

    def as_json(self) -> dict[str, str]:
        return {"code": self.code, "message": self.message}


# The request was wrong: the caller changes it.


class Invalid(CitewellError):
    code, status = "invalid", 422


class Unauthorized(CitewellError):
    code, status = "unauthorized", 401


class Forbidden(CitewellError):
    code, status = "forbidden", 403


class NotFound(CitewellError):
    code, status = "not_found", 404


class Conflict(CitewellError):
    code, status = "conflict", 409


class TooLarge(CitewellError):
    code, status = "too_large", 413


class OverQuota(CitewellError):
    code, status = "over_quota", 429


# An outside service failed for now: the engine tries the step again.


class Unavailable(CitewellError):
    code, status = "unavailable", 503


class TimedOut(Unavailable):
    code = "timeout"


class RateLimited(Unavailable):
    code = "rate_limited"

    def __init__(self, message: str, *, retry_after_seconds: float | None = None) -> None:
        super().__init__(message)
        self.retry_after_seconds = retry_after_seconds


# Trying again would not help.


class KeyRejected(CitewellError):
    """Code `bad_key` or `out_of_credit`: the key is set aside."""

    code, status = "bad_key", 502


class Refused(CitewellError):
    """This one call cannot work, such as a blocked page or a filtered prompt: go on without it."""

    code, status = "refused", 502


class OverBudget(Refused):
    code = "over_budget"
