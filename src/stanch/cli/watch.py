"""stanch watch"""

import sys
from typing import Annotated

import typer

from stanch.cli.run import Limit, Out, say_where
from stanch.report.stderr import say
from stanch.units import parse_duration, parse_size


def watch(
    pid: Annotated[int, typer.Argument(min=1, help="The job's main process.")],
    out: Out = None,
    limit: Limit = None,
    duration: Annotated[
        str | None,
        typer.Option("--for", metavar="TIME", help="Stop watching after this long, like 5m."),
    ] = None,
) -> None:
    """Watch a job that is already running, from outside. It is never touched."""
    size = None if limit is None else parse_size(limit)
    seconds = None if duration is None else parse_duration(duration)
    from stanch.doctor.visit import watch_from_outside
    from stanch.report.terminal import show

    diagnosis, saved = watch_from_outside(pid, out, size, seconds, say)
    show(diagnosis, sys.stdout)
    if saved:
        say_where(saved)
