"""A memory doctor for long-running RL and ML training.

A job's command or pid enters through `cli`, and a recording and its diagnosis come out. The public
API is `read_report` and the types of what it returns. All else is private.
"""

import os

TYPE_CHECKING = False  # This file imports almost nothing, since `stanch run` and pytest load it.
if TYPE_CHECKING:
    from stanch.diagnose.model import Diagnosis, Finding, Forecast
    from stanch.errors import StanchError

__all__ = ["Diagnosis", "Finding", "Forecast", "StanchError", "read_report"]


def read_report(recording: "str | os.PathLike[str] | None" = None) -> "Diagnosis":
    """Diagnose a recording, finished or live. The default is the latest.

    The fields are those of `stanch report --json`. Raises StanchError if it cannot be read.
    """
    from pathlib import Path

    from stanch.diagnose.machines import diagnose_job
    from stanch.recording.reader import read_parts

    return diagnose_job(read_parts(None if recording is None else Path(recording)))


def load_ipython_extension(shell: object) -> None:
    """IPython calls this for `%load_ext stanch`."""
    from stanch.magic import load

    load(shell)


def unload_ipython_extension(shell: object) -> None:
    from stanch.magic import unload

    unload()


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'stanch' has no attribute {name!r}")
        from stanch import errors
        from stanch.diagnose import model

        return getattr(errors if name == "StanchError" else model, name)
