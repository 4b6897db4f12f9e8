"""The exit statuses of the commands."""

from enum import IntEnum


class ExitStatus(IntEnum):
    OK = 0
    FAILED = 1
    USAGE_ERROR = 2
    SOME_HELD_OR_REJECTED = 3
