"""The `stanch attach` command."""

import sys
from functools import partial
from typing import TYPE_CHECKING

from stanch.cli.options import Intended, Limit, Notify, OnAlarm, Out, url_to_notify
from stanch.cli.watch import Duration, Pid, show_outcome
from stanch.intents import intents_here
from stanch.report.stderr import Log
from stanch.units import parse_duration, parse_limit

if TYPE_CHECKING:
    from stanch.diagnose.model import Diagnosis


def _show_holders(log: Log, diagnosis: "Diagnosis") -> None:
    from stanch.report.terminal import holders_now, text_for

    log.write(text_for(holders_now(diagnosis), sys.stderr))


def attach(
    pid: Pid,
    out: Out = None,
    limit: Limit = None,
    duration: Duration = None,
    intended: Intended = None,
    on_alarm: OnAlarm = None,
    notify: Notify = None,
) -> None:
    """Diagnose a job that is already running. It goes on when stanch leaves."""
    size = None if limit is None else parse_limit(limit)
    seconds = None if duration is None else parse_duration(duration)
    log, intents = Log(), intents_here(intended)
    url = url_to_notify(notify, log.say)
    from stanch.doctor.attachment import Attachment, target_to_enter

    attachment = Attachment(target_to_enter(pid, log.say), out, size, on_alarm, log.say, url)
    attachment.declare(intents)
    attachment.run(seconds, partial(_show_holders, log))
    show_outcome(attachment, log)
