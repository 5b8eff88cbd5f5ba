"""The `stanch top` command."""

import sys

from stanch.cli.files import Folder
from stanch.errors import StanchError
from stanch.recording.folder import latest


def top(folder: Folder = None) -> None:
    """Show a recording live: processes, findings and time left."""
    from stanch.diagnose.chart_data import ChartData, chart_data_of
    from stanch.recording.reader import read_parts
    from stanch.report.live import Top

    chosen = folder or latest()

    def read() -> ChartData:
        return chart_data_of(read_parts(chosen))

    first = read()
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise StanchError("stanch top needs a terminal; in a pipe or a log, use stanch report")
    Top(first, read).run()
