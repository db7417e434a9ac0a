"""A server's refusals as exceptions."""

from collections.abc import Mapping

import httpx
from pydantic import ValidationError

from citewell import errors
from citewell.errors import CitewellError, Invalid, Unavailable
from citewell.schemas.jobs import Job


class Unreachable(Unavailable):
    """No Citewell server answered."""

    code = "unreachable"


class JobFailed(CitewellError):
    """The job ended without a report. `code` is the cause, such as `no_evidence` or `cancelled`."""

    def __init__(self, job: Job) -> None:
        message = job.error.message if job.error else f"The job was {job.status}."
        super().__init__(message, code=job.error.code if job.error else str(job.status))
        self.job = job


_BY_CODE: dict[str, type[CitewellError]] = {
    "timeout": errors.TimedOut,
    "rate_limited": errors.RateLimited,
    "bad_key": errors.KeyRejected,
    "out_of_credit": errors.KeyRejected,
    "over_budget": errors.OverBudget,
}
_BY_STATUS: dict[int, type[CitewellError]] = {
    400: Invalid,
    401: errors.Unauthorized,
    403: errors.Forbidden,
    404: errors.NotFound,
    409: errors.Conflict,
    413: errors.TooLarge,
    422: Invalid,
    429: errors.OverQuota,
    502: errors.Refused,
    503: Unavailable,
}


def refusal(response: httpx.Response) -> CitewellError:
    status = response.status_code
    try:
        problem = response.json()["error"]
        code, message = problem["code"], problem["message"]
    except (ValueError, KeyError, TypeError):
        said = f"{response.url.netloc.decode()} answered {status} {response.reason_phrase}"
        kind = Unreachable if status >= 500 else CitewellError
        error = kind(f"{said}, which is no reply of Citewell's. Check the address and any proxy.")
    else:
        error = (_BY_CODE.get(code) or _BY_STATUS.get(status, CitewellError))(message)
        error.code = code
    error.status = status
    return error


def invalid(error: ValidationError, names: Mapping[str, str] | None = None) -> Invalid:
    """`names` gives what the user calls each field."""
    problem = error.errors()[0]
    field = ".".join(step for step in problem["loc"] if isinstance(step, str))
    message = problem["msg"].removeprefix("Value error, ")
    return Invalid(f"{(names or {}).get(field, field)}: {message}" if field else message)
