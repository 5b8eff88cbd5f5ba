"""stanch run"""

import contextlib
import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from stanch.collect.job import die_like
from stanch.doctor.session import Outcome, Session
from stanch.errors import LEAK_FOUND
from stanch.report.stderr import say
from stanch.units import parse_duration, parse_size

Out = Annotated[
    Path | None, typer.Option(metavar="DIR", help="A new or empty folder for the recording.")
]
Limit = Annotated[
    str | None,
    typer.Option(
        metavar="SIZE",
        help="The limit for forecasts, like 8G. It never kills. "
        "Default: the cgroup's, the machine's or Ray's.",
    ),
]


def say_where(folder: Path) -> None:
    say(f"to see this again: stanch report {shlex.quote(str(folder))}")


def conclude(session: Session, outcome: Outcome, fail_on_leak: bool) -> int:
    """Print the diagnosis, and return the exit code."""
    diagnosis = outcome.diagnosis
    if diagnosis is not None and sys.stderr is not None:
        from stanch.report.terminal import show

        with contextlib.suppress(OSError):
            print(file=sys.stderr)
            show(diagnosis, sys.stderr)
    if session.is_saved:
        say_where(session.path.parent)
    code = 0 if outcome.timed_out else outcome.exit_code
    if code == 0 and fail_on_leak and diagnosis and diagnosis.verdict == "leak":
        return LEAK_FOUND
    return die_like(code)


def run(
    command: Annotated[
        list[str],
        typer.Argument(metavar="COMMAND...", help="A script or any command, with its arguments."),
    ],
    out: Out = None,
    limit: Limit = None,
    duration: Annotated[
        str | None,
        typer.Option("--for", metavar="TIME", help="End the job after this long, like 90s."),
    ] = None,
    fail_on_leak: Annotated[
        bool,
        typer.Option("--fail-on-leak", help=f"Exit {LEAK_FOUND} if the job succeeds but leaks."),
    ] = False,
    on_alarm: Annotated[
        str | None,
        typer.Option(
            metavar="CMD",
            help="A shell command to run on each alarm, with the finding as JSON on stdin.",
        ),
    ] = None,
) -> int:
    """Run a job, warn if it leaks, and diagnose it when it ends.

    Options of stanch come before the command. It exits with the job's own code.
    """
    size = None if limit is None else parse_size(limit)
    seconds = None if duration is None else parse_duration(duration)
    session = Session(command, out, size, warn=say, on_alarm=on_alarm)
    return conclude(session, session.wait(seconds), fail_on_leak)
