"""Errors that the command line shows as one message and an exit status."""


class TpureadyError(Exception):
    """A cause and the next step, in the user's terms."""

    exit_status: int
    kind: str

    def __init__(
        self, code: str, message: str, fix: str, line: tuple[str, int] | None = None
    ) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.fix = fix
        self.line = line


class UsageError(TpureadyError):
    """Wrong usage or unreadable input."""

    exit_status = 2
    kind = "input"


class CannotJudge(TpureadyError):
    """The checking machine, not the script, is what stands in the way."""

    exit_status = 3
    kind = "setup"


class Interrupted(CannotJudge):
    exit_status = 130
