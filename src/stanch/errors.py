"""The exit codes, and the exception that reaches the user as one line with no traceback."""

BAD_INPUT = 2
OVER_BUDGET = 97
CANNOT_TELL = 98
LEAK_FOUND = 99
CANNOT_EXECUTE = 126
NOT_FOUND = 127


class StanchError(Exception):
    def __init__(self, message: str, exit_code: int = BAD_INPUT) -> None:
        super().__init__(message)
        self.exit_code = exit_code


def described(error: Exception) -> str:
    """Return an internal error's type and place, without its message, which may quote the job."""
    trace = error.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    file = trace.tb_frame.f_code.co_filename.rpartition("/")[2] if trace else ""
    cause = error.strerror if isinstance(error, OSError) else getattr(error, "name", None)
    what = f"{type(error).__name__} ({cause})" if cause else type(error).__name__
    return f"{what} at {file}:{trace.tb_lineno}" if trace else what
