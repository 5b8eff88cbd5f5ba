"""The `stanch run` command."""

import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from stanch.cli.options import Intended, Limit, Notify, OnAlarm, Out, url_to_notify
from stanch.collect.system.names import words_that_name
from stanch.doctor.remedies.attempts import RestartPlan
from stanch.doctor.session import Options, Outcome, Session
from stanch.errors import CANNOT_TELL, LEAK_FOUND, OVER_BUDGET, StanchError, described
from stanch.intents import intents_here
from stanch.recording.folder import mark_latest
from stanch.report.stderr import Log
from stanch.supervise.supervisor import die_like
from stanch.units import format_size, parse_duration, parse_limit, parse_signal, parse_size

_TERMINATION_LOG = Path("/dev/termination-log")
_USUAL_CAP = "10m"  # This is the time limit of --until-decided if --for is not given.

Command = Annotated[
    list[str],
    typer.Argument(metavar="COMMAND...", help="A script or any command, with its arguments."),
]


def how_to_see(folder: Path) -> str:
    return f"to see this again: stanch report {shlex.quote(str(folder))}"


def start(command: list[str], options: Options, say: Callable[[str], None]) -> Session:
    session = Session(command, options, say)
    if session.folder:
        say(f"recording in {session.folder}")
        mark_latest(session.folder)
    return session


def _restart_plan(is_wanted: bool, signal: str | None, wait: str | None) -> RestartPlan | None:
    if not is_wanted and (signal is not None or wait is not None):
        raise StanchError("--restart-signal and --restart-wait need --restart")
    number = parse_signal("TERM" if signal is None else signal)
    return (
        RestartPlan(number, parse_duration("5m" if wait is None else wait)) if is_wanted else None
    )


def _fix_hint(folder: Path, command: list[str]) -> str:
    """Suggest `stanch fix` without the job's arguments, which could put secrets in a log."""
    program = words_that_name(command)
    words = shlex.join(["stanch", "fix", "--from", str(folder), *program])
    if program == command:
        return f"to try a patch: {words}"
    return f"to try a patch, add the job's arguments to: {words}"


def conclude(session: Session, outcome: Outcome, command: list[str] | None, log: Log) -> None:
    """Print the diagnosis. `command` would run the job again."""
    diagnosis = outcome.diagnosis
    if diagnosis is not None and sys.stderr is not None:
        try:
            from stanch.report.terminal import page, text_for

            log.write(f"\n{text_for(page(diagnosis), sys.stderr)}")
        except Exception as error:  # The job's exit code must still get through.
            log.say(f"the diagnosis cannot be shown: {described(error)}.")
    if session.is_saved and session.folder:
        log.say(how_to_see(session.folder))
        if command and diagnosis and diagnosis.verdict == "leak" and not diagnosis.kernels:
            log.say(_fix_hint(session.folder, command))
    session.close()


def _check_for_leak(outcome: Outcome, log: Log) -> int:
    verdict = outcome.diagnosis.verdict if outcome.diagnosis else "undecided"
    if verdict == "undecided":
        log.say("--fail-on-leak cannot tell whether the job leaks.")
        return CANNOT_TELL
    return LEAK_FOUND if verdict == "leak" else 0


def _check_peak(budget: int, outcome: Outcome, log: Log) -> int:
    diagnosis = outcome.diagnosis
    if diagnosis and diagnosis.peak and (peak := diagnosis.peak.held_bytes) > budget:
        log.say(f"the peak of {format_size(peak)} is over --max-peak, {format_size(budget)}.")
        return OVER_BUDGET
    if diagnosis and diagnosis.peak and not diagnosis.job.unwatched_seconds:
        return 0
    log.say("--max-peak could not be checked: the job's memory was not read throughout.")
    return CANNOT_TELL


def run(
    command: Command,
    out: Out = None,
    limit: Limit = None,
    duration: Annotated[
        str | None,
        typer.Option("--for", metavar="TIME", help="End the job after this long, like 90s."),
    ] = None,
    until_decided: Annotated[
        bool,
        typer.Option(
            "--until-decided",
            help=f"End the job once there is a verdict. --for is the cap, or else {_USUAL_CAP}.",
        ),
    ] = False,
    fail_on_leak: Annotated[
        bool,
        typer.Option(
            "--fail-on-leak",
            help=f"If the job succeeds, exit {LEAK_FOUND} on a leak, {CANNOT_TELL} if undecided.",
        ),
    ] = False,
    max_peak: Annotated[
        str | None,
        typer.Option(
            metavar="SIZE", help=f"Exit {OVER_BUDGET} if the job succeeds but ever holds more."
        ),
    ] = None,
    intended: Intended = None,
    on_alarm: OnAlarm = None,
    notify: Notify = None,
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
    log, problems = Log(), list[str]()
    budget = None if max_peak is None else parse_size(max_peak)
    duration = _USUAL_CAP if duration is None and until_decided else duration
    seconds = None if duration is None else parse_duration(duration)
    options = Options(
        out=out,
        limit=None if limit is None else parse_limit(limit),
        intents=intents_here(intended),
        on_alarm=on_alarm,
        notify=url_to_notify(notify, problems.append),
        heal=heal,
        restart=_restart_plan(restart, restart_signal, restart_wait),
        until_decided=until_decided,
        termination_log=_TERMINATION_LOG,
    )
    session = start(command, options, log.say)
    for problem in problems:
        log.say(problem)
    if seconds:
        session.limit_time(seconds)
    outcome = session.wait()
    conclude(session, outcome, command, log)
    code = 0 if outcome.timed_out else outcome.exit_code
    checks = {
        _check_for_leak(outcome, log) if fail_on_leak and not code else 0,
        _check_peak(budget, outcome, log) if budget is not None and code >= 0 else 0,
    }
    failed = [each for each in (LEAK_FOUND, OVER_BUDGET, CANNOT_TELL) if each in checks]
    log.flush()
    return die_like(code or next(iter(failed), 0))
