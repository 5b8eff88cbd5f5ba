"""stanch attach"""

import contextlib
import sys
from typing import TYPE_CHECKING

from stanch.cli.run import Limit, OnAlarm, Out
from stanch.cli.watch import Duration, Pid, show_outcome
from stanch.report.stderr import say
from stanch.units import parse_duration, parse_size

if TYPE_CHECKING:
    from stanch.diagnose.model import Diagnosis


def _show_holders(diagnosis: "Diagnosis") -> None:
    from stanch.report.terminal import holders_now, write

    with contextlib.suppress(OSError):
        write(holders_now(diagnosis), sys.stderr)


def attach(
    pid: Pid,
    out: Out = None,
    limit: Limit = None,
    duration: Duration = None,
    on_alarm: OnAlarm = None,
) -> None:
    """Diagnose a job that is already running. It goes on when stanch leaves."""
    size = None if limit is None else parse_size(limit)
    seconds = None if duration is None else parse_duration(duration)
    from stanch.doctor.visit import Visit, target_to_enter

    visit = Visit(target_to_enter(pid, say), out, size, on_alarm, say)
    visit.run(seconds, _show_holders)
    show_outcome(visit)
