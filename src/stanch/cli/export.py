"""The `stanch export` command."""

import contextlib
import re
import time
from pathlib import Path
from typing import Annotated

import typer

from stanch.cli.files import Folder, write_whole, writing_to
from stanch.errors import StanchError
from stanch.recording.folder import latest
from stanch.report.stderr import say

_SHORTEST_PAUSE = 5
_PAUSE_IN_EXPORTS = 50  # The loop rests this many times its cost, to leave the CPU to the job.
_WAIT_FOR_JOB_SECONDS = 10
_STILL_SECONDS = 120  # If a recording has not changed for this long, its writer is gone.


def _address(text: str) -> tuple[str, int]:
    found = re.fullmatch(r"(?:\[?(.+?)\]?:)?([0-9]{1,5})", text.strip())
    if not found or int(found[2]) > 65535:
        raise StanchError(f"{text!r} is not a port; write it like 9464 or 0.0.0.0:9464")
    return found[1] or "127.0.0.1", int(found[2])


def export(
    folder: Folder = None,
    tensorboard: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Add scalars and text to a log folder.")
    ] = None,
    prometheus: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write gauges as a textfile.")
    ] = None,
    serve: Annotated[
        str | None,
        typer.Option(metavar="[HOST:]PORT", help="Serve the gauges, by default on loopback."),
    ] = None,
    pprof: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a profile of what grew.")
    ] = None,
    follow: Annotated[
        bool, typer.Option("--follow", help="Keep them up to date until the job ends.")
    ] = False,
) -> None:
    """Export a recording to TensorBoard, Prometheus or pprof."""
    if not (tensorboard or prometheus or serve or pprof):
        raise StanchError("name an export: --tensorboard, --prometheus, --serve or --pprof")
    address = None if serve is None else _address(serve)
    from stanch.diagnose.chart_data import chart_data_of
    from stanch.export.pprof import profile
    from stanch.export.prometheus import PrometheusExport
    from stanch.recording.reader import read_parts_once_there

    chosen = folder or latest()
    patience = _WAIT_FOR_JOB_SECONDS if follow or address else 0
    chart_data = chart_data_of(read_parts_once_there(chosen, patience))
    gauges = PrometheusExport(chart_data)
    if address:
        try:
            say(f"serving /metrics on {address[0]}, port {gauges.serve(*address)}, until Ctrl-C")
        except OSError as error:
            raise StanchError(f"cannot serve on {serve}: {error.strerror}") from None
    with contextlib.ExitStack() as stack, contextlib.suppress(KeyboardInterrupt):
        if tensorboard:
            from stanch.export.tensorboard import TensorBoardExport

            with writing_to(tensorboard):
                events = stack.enter_context(contextlib.closing(TensorBoardExport(tensorboard)))
        cost, last_change = 0.0, time.monotonic()
        while True:
            gauges.update(chart_data)
            if prometheus:
                write_whole(prometheus, gauges.text())
            if tensorboard:
                with writing_to(tensorboard):
                    events.write(chart_data)
            if pprof:
                write_whole(pprof, profile(chart_data))
            job = chart_data.diagnosis.job
            is_live = job.state == "unfinished" and time.monotonic() < last_change + _STILL_SECONDS
            if not address and not (follow and is_live):
                return
            time.sleep(max(_SHORTEST_PAUSE, _PAUSE_IN_EXPORTS * cost))
            started = time.process_time()
            chart_data = chart_data_of(read_parts_once_there(chosen, patience))
            cost = time.process_time() - started
            if chart_data.diagnosis.job != job:
                last_change = time.monotonic()
