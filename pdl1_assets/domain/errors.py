"""Errors whose message is written for the user: it names the cause and the remedy."""

import errno
from enum import StrEnum
from typing import NamedTuple


class ErrorCode(StrEnum):
    """Alerts and retries depend on the code, never on the message. The values are stored in the database."""

    PIXEL_SIZE = "pixel_size"
    DAMAGED = "damaged"
    UNREADABLE = "unreadable"
    UNSUPPORTED = "unsupported"
    DISK_FULL = "disk_full"
    OTHER = "other"


class Failure(NamedTuple):
    """Why a run failed or a file was rejected."""

    message: str
    code: ErrorCode = ErrorCode.OTHER


class Pdl1Error(Exception):
    """The platform cannot do what was asked."""

    def __init__(self, message: str, code: ErrorCode = ErrorCode.OTHER) -> None:
        super().__init__(message)
        self.code = code


class UsageError(Pdl1Error):
    """The call itself is wrong, such as an unknown assay or an ambiguous name."""


class InputError(Pdl1Error):
    """A user's file cannot be used as it is. Other files are not affected."""


class ErasedError(Pdl1Error):
    """The file holds a slide that was erased. Nothing of it is recorded."""


class PrerequisiteMissingError(Pdl1Error):
    """A required input is not available yet. This is not a failure."""


class DamagedResultError(Pdl1Error):
    """A file that was computed from a scan is missing or damaged. Scoring the slide again rebuilds it."""


def get_error_code(error: BaseException) -> ErrorCode:
    """Return the code of `error`, or of the exception that caused it. SQLSTATE 53100 is `disk_full`."""
    if isinstance(error, Pdl1Error) and error.code != ErrorCode.OTHER:
        return error.code
    if (
        getattr(error, "errno", 0) in (errno.ENOSPC, errno.EDQUOT)
        or getattr(error, "sqlstate", "") == "53100"
    ):
        return ErrorCode.DISK_FULL
    return get_error_code(error.__cause__) if error.__cause__ else ErrorCode.OTHER
