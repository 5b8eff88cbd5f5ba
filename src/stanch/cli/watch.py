"""The `stanch watch` command."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from stanch.cli.options import Limit, Notify, Out, url_to_notify
from stanch.cli.run import how_to_see
from stanch.report.stderr import Log
from stanch.units import parse_duration, parse_limit

if TYPE_CHECKING:
    from stanch.doctor.attachment import Attachment

Pid = Annotated[int, typer.Argument(min=1, help="The job's main process.")]
Duration = Annotated[
    str | None,
    typer.Option("--for", metavar="TIME", help="Stop watching after this long, like 5m."),
]


def show_outcome(attachment: "Attachment", log: Log) -> None:
    from stanch.report.terminal import show

    diagnosis = attachment.diagnosis()
    log.flush()
    show(diagnosis, sys.stdout)
    if attachment.is_saved and attachment.folder:
        log.say(how_to_see(attachment.folder))
        log.flush()


def watch(
    pid: Pid, out: Out = None, limit: Limit = None, duration: Duration = None, notify: Notify = None
) -> None:
    """Watch a job that is already running, from outside. It is never touched."""
    size = None if limit is None else parse_limit(limit)
    seconds = None if duration is None else parse_duration(duration)
    log = Log()
    url = url_to_notify(notify, log.say)
    from stanch.collect.system.outside import OutsideTarget
    from stanch.doctor.attachment import Attachment

    attachment = Attachment(OutsideTarget(pid), out, size, None, log.say, url)
    attachment.run(seconds)
    show_outcome(attachment, log)
