"""stanch watch"""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from stanch.cli.run import Limit, Out, say_where
from stanch.report.stderr import say
from stanch.units import parse_duration, parse_size

if TYPE_CHECKING:
    from stanch.doctor.visit import Visit

Pid = Annotated[int, typer.Argument(min=1, help="The job's main process.")]
Duration = Annotated[
    str | None,
    typer.Option("--for", metavar="TIME", help="Stop watching after this long, like 5m."),
]


def show_outcome(visit: "Visit") -> None:
    from stanch.report.terminal import show

    show(visit.diagnosis(), sys.stdout)
    if visit.is_saved:
        say_where(visit.folder)


def watch(pid: Pid, out: Out = None, limit: Limit = None, duration: Duration = None) -> None:
    """Watch a job that is already running, from outside. It is never touched."""
    size = None if limit is None else parse_size(limit)
    seconds = None if duration is None else parse_duration(duration)
    from stanch.collect.outside import OutsideTarget
    from stanch.doctor.visit import Visit

    visit = Visit(OutsideTarget(pid), out, size, None, say)
    visit.run(seconds)
    show_outcome(visit)
