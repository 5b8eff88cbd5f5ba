"""The `stanch compare` command."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from stanch import read_report
from stanch.cli.files import AsJson
from stanch.errors import CANNOT_TELL, LEAK_FOUND


def compare(
    before: Annotated[Path, typer.Argument(help="A recording from before the change.")],
    after: Annotated[Path, typer.Argument(help="One from after it.")],
    as_json: AsJson = False,
) -> int:
    """Show which leaks went, stayed and came.

    Exits 99 if it got worse, and 98 if it cannot tell.
    """
    from stanch.diagnose.changes import changes_between
    from stanch.report import changes, json, terminal

    result = changes_between(read_report(before), read_report(after))
    if as_json:
        sys.stdout.buffer.write(json.as_json(result))
    else:
        terminal.write(changes.page(result), sys.stdout)
    return {"worse": LEAK_FOUND, "undecided": CANNOT_TELL}.get(result.outcome, 0)
