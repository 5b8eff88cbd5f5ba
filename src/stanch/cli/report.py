"""stanch report"""

import sys
from pathlib import Path
from typing import Annotated

import typer


def report(
    folder: Annotated[
        Path | None,
        typer.Argument(metavar="[DIR]", help="Default: the latest recording."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Diagnose a recording: finished, killed or still running."""
    # Imported here so that `stanch run` starts its job without them.
    import msgspec

    from stanch.diagnose.machines import diagnose_job
    from stanch.recording.folder import latest
    from stanch.recording.reader import read_parts
    from stanch.report.terminal import show

    diagnosis = diagnose_job(read_parts(folder or latest()))
    if as_json:
        text = msgspec.json.format(msgspec.json.encode(diagnosis, enc_hook=float))
        sys.stdout.buffer.write(text + b"\n")
    else:
        show(diagnosis, sys.stdout)
