"""`stanch top`: a live view of a recording."""

import time
from collections.abc import Callable
from typing import ClassVar

import numpy as np
from rich.console import Group
from rich.text import Text
from textual import work
from textual.app import App, ComposeResult
from textual.binding import BindingType
from textual.containers import VerticalScroll
from textual.widgets import DataTable, Footer, Sparkline, Static

from stanch.diagnose.chart_data import ChartData, MachineChart, ProcessChart
from stanch.diagnose.fit.envelope import Series
from stanch.diagnose.thresholds.growth import FLOOR
from stanch.errors import StanchError
from stanch.report import sentences, terminal
from stanch.report.stderr import plain
from stanch.units import MB, format_duration, format_rate, format_size

_BARS = "▁▂▃▄▅▆▇█"
_SPARK_WIDTH = 24
_SMALLEST_SCALE = 4 * MB  # On a smaller scale, noise would look like growth.
_SHORTEST_PAUSE = 1
_PAUSE_IN_READS = 20  # The view rests this many times a read's cost, to leave the CPU to the job.


def _sparkline(values: Series) -> str:
    lows = np.array([part.min() for part in np.array_split(values, min(len(values), _SPARK_WIDTH))])
    heights = (lows - lows.min()) / max(_SMALLEST_SCALE, np.ptp(lows))
    return "".join(_BARS[round(height * (len(_BARS) - 1))] for height in heights)


def _row(row: ProcessChart, chart_data: MachineChart, indent: int) -> list[Text]:
    process, rate = row.process, row.bytes_per_second
    verdicts = {f.verdict for f in chart_data.findings if f.process.pid == process.pid}
    rank = "" if process.rank is None else f" (rank {process.rank})"
    cells = [
        "  " * (row.depth + indent) + process.name + rank,
        str(process.pid),
        format_size(row.held[-1]),
        format_rate(rate) if rate >= FLOOR else "",
        _sparkline(row.held),
        ", ".join(sorted(verdicts)),
    ]
    return [Text(plain(cell), "red" if "leak" in verdicts else "") for cell in cells]


def _status(chart_data: ChartData) -> str:
    diagnosis = chart_data.diagnosis
    job, forecast = diagnosis.job, diagnosis.forecast
    limit = sentences.limit(forecast, with_host=len(diagnosis.machines) > 1)
    held = f"{format_size(forecast.held_bytes)} of {limit}"
    left = "" if forecast.seconds_left is None else f"{format_duration(forecast.seconds_left)} left"
    state = "" if job.state == "unfinished" else job.state
    parts = (
        job.program,
        format_duration(job.seconds),
        state,
        held if forecast.limit_bytes else "",
        left,
    )
    return " · ".join(filter(None, parts))


class Top(App[None]):
    CSS = """
        #status { text-style: bold; }
        Sparkline { height: 3; margin-bottom: 1; }
        DataTable { height: auto; max-height: 40%; margin-bottom: 1; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [("q", "quit", "Quit"), ("ctrl+c", "quit")]
    ENABLE_COMMAND_PALETTE = False

    def __init__(self, first: ChartData, read: Callable[[], ChartData]) -> None:
        super().__init__()
        self._first = first
        self._read = read

    def compose(self) -> ComposeResult:
        yield Static(id="status")
        yield Sparkline(summary_function=min)
        yield DataTable(cursor_type="row")
        with VerticalScroll():
            yield Static(id="findings")
        yield Footer()

    def on_mount(self) -> None:
        self.query_one(DataTable).add_columns("process", "pid", "holds", "grows", "history", "")
        self._show(self._first, _SHORTEST_PAUSE)

    @work(thread=True)
    def _refresh(self) -> None:
        started = time.thread_time()
        try:
            chart_data = self._read()
        except StanchError as error:
            self.call_from_thread(self._show_failure, str(error))
        else:
            pause = max(_SHORTEST_PAUSE, _PAUSE_IN_READS * (time.thread_time() - started))
            self.call_from_thread(self._show, chart_data, pause)

    def _show_failure(self, text: str) -> None:
        self.query_one("#status", Static).update(Text(plain(text), "red"))
        self.set_timer(_SHORTEST_PAUSE, self._refresh)

    def _show(self, chart_data: ChartData, pause: float) -> None:
        self.query_one("#status", Static).update(Text(plain(_status(chart_data))))
        self.query_one("#findings", Static).update(Group(*terminal.page(chart_data.diagnosis)))
        for machine in next(iter(chart_data.by_pool().values())).machines[:1]:
            evenly = np.linspace(machine.times[0], machine.times[-1], 400)
            self.query_one(Sparkline).data = np.interp(evenly, machine.times, machine.held).tolist()
        table = self.query_one(DataTable)
        row, groups = table.cursor_row, chart_data.pool_charts()
        table.clear()
        for name, machine, _ in groups:
            if groups[1:]:
                title = Text(plain(name), "bold")
                table.add_row(
                    title, "", format_size(machine.held[-1]), "", _sparkline(machine.held)
                )
            table.add_rows(_row(row, machine, len(groups) > 1) for row in machine.processes)
        table.move_cursor(row=row)
        self.set_timer(pause, self._refresh)
