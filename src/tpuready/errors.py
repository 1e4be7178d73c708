"""Errors that the command line shows as one message and an exit status."""


class TpureadyError(Exception):
    """A cause and the next step, in the user's terms."""

    exit_status: int

    def __init__(self, code: str, message: str, fix: str) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.fix = fix


class UsageError(TpureadyError):
    """Wrong usage or unreadable input."""

    exit_status = 2


class CannotJudge(TpureadyError):
    """The checking machine, not the script, is what stands in the way."""

    exit_status = 3
