"""The one kind of failure that reaches the user as a line, not a traceback."""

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
