"""stanch run"""

import contextlib
import re
import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from stanch.doctor.attempts import RestartPlan
from stanch.doctor.session import Options, Outcome, Session
from stanch.errors import CANNOT_TELL, LEAK_FOUND, OVER_BUDGET, StanchError
from stanch.recording.folder import mark_latest
from stanch.report.stderr import say
from stanch.supervise.supervisor import die_like
from stanch.units import format_size, parse_duration, parse_signal, parse_size

_BARE_PYTHON_OPTION = re.compile(r"-[bBEImOPqsSu]+")

Command = Annotated[
    list[str],
    typer.Argument(metavar="COMMAND...", help="A script or any command, with its arguments."),
]
Out = Annotated[
    Path | None, typer.Option(metavar="DIR", help="A new or empty folder for the recording.")
]
Limit = Annotated[
    str | None,
    typer.Option(
        metavar="SIZE",
        help="The limit for forecasts and snapshots, like 8G. It never kills. "
        "Default: the cgroup's, the machine's or Ray's.",
    ),
]
OnAlarm = Annotated[
    str | None,
    typer.Option(
        metavar="CMD",
        help="A shell command to run on each alarm, with the finding as JSON on stdin.",
    ),
]


def say_where(folder: Path) -> None:
    say(f"to see this again: stanch report {shlex.quote(str(folder))}")


def start(command: list[str], options: Options) -> Session:
    session = Session(command, options, warn=say)
    mark_latest(session.path.parent)
    return session


def _restart_plan(is_wanted: bool, signal: str | None, wait: str | None) -> RestartPlan | None:
    if not is_wanted and (signal is not None or wait is not None):
        raise StanchError("--restart-signal and --restart-wait need --restart")
    number = parse_signal("TERM" if signal is None else signal)
    return (
        RestartPlan(number, parse_duration("5m" if wait is None else wait)) if is_wanted else None
    )


def _program_in(command: list[str]) -> list[str]:
    """The words that name the job. The rest may hold secrets, and a hint often goes to a log."""
    if not Path(command[0]).name.startswith("python"):
        return command[:1]
    for index, word in enumerate(command[1:], 1):
        if not _BARE_PYTHON_OPTION.fullmatch(word):
            return command[: index + (not word.startswith("-"))]
    return command


def _fix_hint(folder: Path, command: list[str]) -> str:
    program = _program_in(command)
    words = shlex.join(["stanch", "fix", "--from", str(folder), *program])
    if program == command:
        return f"to try a patch: {words}"
    return f"to try a patch, add the job's arguments to: {words}"


def conclude(
    session: Session, outcome: Outcome, fail_on_leak: bool, command: list[str] | None
) -> int:
    """Print the diagnosis, and return the exit code. `command` would run the job again."""
    diagnosis = outcome.diagnosis
    if diagnosis is not None and sys.stderr is not None:
        from stanch.report.terminal import show

        with contextlib.suppress(OSError):
            print(file=sys.stderr)
            show(diagnosis, sys.stderr)
    if session.is_saved:
        say_where(session.path.parent)
        if command and diagnosis and diagnosis.verdict == "leak" and not diagnosis.kernels:
            say(_fix_hint(session.path.parent, command))
    code = 0 if outcome.timed_out else outcome.exit_code
    if code == 0 and fail_on_leak and diagnosis and diagnosis.verdict == "leak":
        return LEAK_FOUND
    return die_like(code)


def _held_to(budget: int, outcome: Outcome, code: int) -> int:
    peak = outcome.diagnosis.peak if outcome.diagnosis else None
    if peak is None:
        say("--max-peak could not be checked: the job's memory was never read.")
        return code or CANNOT_TELL
    if peak.held_bytes <= budget:
        return code
    say(f"the peak of {format_size(peak.held_bytes)} is over --max-peak, {format_size(budget)}.")
    return code or OVER_BUDGET


def run(
    command: Command,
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
    max_peak: Annotated[
        str | None,
        typer.Option(
            metavar="SIZE", help=f"Exit {OVER_BUDGET} if the job succeeds but ever holds more."
        ),
    ] = None,
    on_alarm: OnAlarm = None,
    heal: Annotated[
        bool,
        typer.Option(
            "--heal",
            help="Collect cycles or trim the heap in the job, once a snapshot shows that it helps.",
        ),
    ] = False,
    restart: Annotated[
        bool,
        typer.Option(
            "--restart",
            help="Shortly before the limit, signal the job, wait for it, and start it again.",
        ),
    ] = False,
    restart_signal: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The signal on which the job saves. Default: TERM."),
    ] = None,
    restart_wait: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="How long it may take to save and end. Default: 5m."),
    ] = None,
) -> int:
    """Run a job, warn if it leaks, and diagnose it when it ends.

    Options of stanch come before the command. It exits with the job's own code.
    """
    size = None if limit is None else parse_size(limit)
    budget = None if max_peak is None else parse_size(max_peak)
    seconds = None if duration is None else parse_duration(duration)
    plan = _restart_plan(restart, restart_signal, restart_wait)
    session = start(command, Options(out, size, on_alarm, heal, plan))
    if seconds:
        session.limit_time(seconds)
    outcome = session.wait()
    code = conclude(session, outcome, fail_on_leak, command)
    return code if budget is None else _held_to(budget, outcome, code)
