"""The `stanch fix` command."""

import os
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from stanch.cli.files import AsJson
from stanch.cli.run import Command
from stanch.errors import CANNOT_TELL, LEAK_FOUND, StanchError
from stanch.report.stderr import say
from stanch.supervise.command import resolve
from stanch.units import parse_duration

_SHORTEST_RUN = 45
_USUAL_LONGEST = "5m"


def _ask_to_run_in_place(obstacle: str) -> None:
    problem = (
        f"trials cannot be kept apart here ({obstacle}), so each would overwrite the job's "
        "checkpoints and logs"
    )
    if not os.isatty(0):
        raise StanchError(f"{problem}; add --in-place to allow that")
    say(f"{problem}.")
    if not typer.confirm("Run them all the same?", err=True):
        raise StanchError("nothing was run")


def fix(
    command: Command,
    recording: Annotated[
        Path | None,
        typer.Option("--from", metavar="DIR", help="A recording of this job, to save one run."),
    ] = None,
    duration: Annotated[
        str | None,
        typer.Option("--for", metavar="TIME", help="The most that each run may take. Default: 5m."),
    ] = None,
    patch: Annotated[
        typer.FileBinaryRead | None,
        typer.Option(
            "--patch", metavar="DIFF", help="Prove this diff, applied or not. - is stdin."
        ),
    ] = None,
    is_edited: Annotated[
        bool,
        typer.Option("--edited", help="Prove the edit that you made since --from's recording."),
    ] = False,
    apply: Annotated[
        bool, typer.Option("--apply", help="Write a proved patch, if it keeps the results.")
    ] = False,
    may_change: Annotated[
        bool,
        typer.Option(
            "--allow-behaviour-change",
            "--allow-behavior-change",
            help="With --apply, write it even if it changes behaviour.",
        ),
    ] = False,
    with_network: Annotated[
        bool, typer.Option("--with-network", help="Let the runs reach servers and other machines.")
    ] = False,
    in_place: Annotated[
        bool, typer.Option("--in-place", help="Let them write to your files too, as the job does.")
    ] = False,
    try_releases: Annotated[
        bool,
        typer.Option("--releases", help="First try later releases of the package that leaks."),
    ] = False,
    as_json: AsJson = False,
) -> int:
    """Try patches for a leak, or your own, each in a short run, and show one that is proved.

    Exits 0 if one is proved or nothing leaks, 99 if a leak is left, and 98 if it cannot tell.
    """
    if (longest := parse_duration(duration or _USUAL_LONGEST)) < _SHORTEST_RUN:
        raise StanchError(
            f"--for {duration} is too short to measure; give {_SHORTEST_RUN}s or more"
        )
    if may_change and not apply:
        raise StanchError("--allow-behaviour-change needs --apply")
    if is_edited and not recording:
        raise StanchError("--edited needs --from, with a recording from before the edit")
    if (patch is not None) + is_edited + try_releases > 1:
        raise StanchError("give only one of --patch, --edited and --releases")
    resolve(command)
    # This process forks, so it must have no BLAS threads. The job does not see the variable.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    from stanch.recording.reader import read_parts
    from stanch.report import json, terminal
    from stanch.treat.editing.apply import write_files
    from stanch.treat.editing.diffs import LARGEST_DIFF, read_diff
    from stanch.treat.page import page
    from stanch.treat.search import Search
    from stanch.treat.trials.isolation import Isolation
    from stanch.treat.trials.runner import Trials

    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    recordings = read_parts(recording) if recording else None
    diff = read_diff(patch.read(LARGEST_DIFF + 1)) if patch else None
    isolation = Isolation(files=not in_place, network=not (in_place or with_network))
    if obstacle := isolation.obstacle():
        _ask_to_run_in_place(obstacle)
        isolation = Isolation(files=False, network=False)
    trials = Trials(command, isolation, longest)
    search = Search(trials, bool(duration), apply, try_releases, diff, is_edited)
    result = search.fix(recordings)
    try:
        if apply and search.cure and (may_change or result.trials[-1].keeps_results):
            write_files(search.cure)
            result.written = [source.path for source in search.cure]
    finally:  # Print the proof even if writing the patch is refused.
        if as_json:
            sys.stdout.buffer.write(json.as_json(result))
        else:
            terminal.write(page(result), sys.stdout)
    return {"not_proved": LEAK_FOUND, "undecided": CANNOT_TELL}.get(result.outcome, 0)
