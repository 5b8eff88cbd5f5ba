"""The `stanch report` command."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from stanch.cli.files import AsJson, Folder, write_whole
from stanch.cli.options import Intended
from stanch.errors import StanchError
from stanch.intents import parse_intents
from stanch.report.stderr import say


def report(
    folder: Folder = None,
    as_json: AsJson = False,
    as_markdown: Annotated[
        bool, typer.Option("--markdown", help="Print a bug report, without home paths.")
    ] = False,
    page: Annotated[
        Path | None, typer.Option("--html", metavar="FILE", help="Write a web page with charts.")
    ] = None,
    attempt: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Of the folder's, from 1. Default: the latest."),
    ] = None,
    intended: Intended = None,
    no_source: Annotated[
        bool, typer.Option("--no-source", help="Leave out the text of source lines.")
    ] = False,
) -> None:
    """Diagnose a recording: finished, killed or still running."""
    if as_json and as_markdown:
        raise StanchError("--json and --markdown both print to stdout; choose one")
    # These are imported here so that `stanch run` can start its job without them.
    from stanch.diagnose.chart_data import chart_data_of
    from stanch.diagnose.machines import diagnose_job
    from stanch.recording.events import Intent
    from stanch.recording.reader import read_parts
    from stanch.report import json, markdown, terminal

    intents = {name: Intent(name, size) for name, size in parse_intents(intended).items()}
    parts = read_parts(folder, attempt)
    for part in parts:
        part.quotes_source = not no_source
        part.intents |= intents
    if page:
        from stanch.report.html import html

        chart_data = chart_data_of(parts)
        write_whole(page, html(chart_data).encode())
        say(f"wrote {page}")
    diagnosis = chart_data.diagnosis if page else diagnose_job(parts)
    if as_json:
        sys.stdout.buffer.write(json.as_json(diagnosis))
    elif as_markdown:
        sys.stdout.buffer.write(markdown.markdown(diagnosis).encode())
    elif not page:
        terminal.show(diagnosis, sys.stdout)
