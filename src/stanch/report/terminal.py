"""The diagnosis as a page of text."""

from collections.abc import Iterable, Iterator
from typing import TextIO

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from stanch.diagnose.model import Diagnosis
from stanch.diagnose.pools import host_forecast
from stanch.report import extremes, sentences
from stanch.report.outline import outline_of
from stanch.report.sections import Section
from stanch.report.stderr import plain
from stanch.units import format_size

_COLOURS = {
    "died": "red",
    "leak": "red",
    "too_large": "red",
    "undecided": "yellow",
    "bounded": "cyan",
    "steady": "green",
}
_UNDER_THE_TEXT = " " * 10
_WIDEST = 100
_WIDTH_IN_A_LOG = 120


def _text(text: str, style: str = "") -> Text:
    return Text(plain(text), style, overflow="fold")


def headline(section: Section) -> Text:
    word = (section.word, f"bold {_COLOURS[section.tone]}")
    return Text.assemble(word, "  ", _text(section.headline))


def _details(section: Section) -> RenderableType:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True, min_width=6)
    table.add_column(overflow="fold")
    for index, line in enumerate(section.lines):
        where = _text(f"{sentences.place(line)}   ", "bold" if index == 0 else "")
        code = Text.assemble(where, _text(line.text), (f"   ({extremes.part_of(line)})", "dim"))
        table.add_row("" if index else "where", code)
    for row in section.rows:
        table.add_row(row.title, _text(row.text))
    return Padding(table, (1, 0, 0, 2), expand=False)


def _table(columns: dict[str, list[str]]) -> Table:
    table = Table(box=None, pad_edge=False)
    for title in columns:
        table.add_column(title, overflow="fold")
    for row in zip(*columns.values(), strict=True):
        table.add_row(*map(_text, row))
    return table


def page(diagnosis: Diagnosis) -> Iterator[RenderableType]:
    outline = outline_of(diagnosis)
    for section in outline.sections:
        yield headline(section)
        if section.rows or section.lines:
            yield _details(section)
            for link in filter(None, (row.link for row in section.rows)):
                yield Text(_UNDER_THE_TEXT + link, "dim", no_wrap=True, overflow="ignore")
            yield Text()
    yield from map(_text, outline.buffers)
    if outline.machines:
        gap_above = bool(outline.buffers) or not outline.sections[-1].rows
        yield Padding(_table(outline.machines), (int(gap_above), 0, 1, 2), expand=False)
    if outline.holders:
        yield Padding(_table(outline.holders), (1, 0, 1, 2), expand=False)
    yield from map(_text, outline.remarks)
    yield _text(outline.ending, "dim")


def holders_now(diagnosis: Diagnosis) -> Iterator[RenderableType]:
    """Yield the first answer of `stanch attach`: what holds the job's memory now."""
    yield _text(
        f"The job holds {format_size(host_forecast(diagnosis.machines[0]).held_bytes)}:", "bold"
    )
    yield Padding(_table(extremes.holders(diagnosis, True)), (1, 0, 1, 2), expand=False)
    yield from map(_text, extremes.remedies(diagnosis))


def text_for(parts: Iterable[RenderableType], file: TextIO) -> str:
    """Render the parts as text, in the width, colours and encoding of `file`."""
    console = Console(file=file, highlight=False)
    console.width = min(console.width, _WIDEST) if console.is_terminal else _WIDTH_IN_A_LOG
    with console.capture() as captured:
        for part in parts:
            console.print(part, crop=False, overflow=getattr(part, "overflow", None))
    text = "".join(f"{line.rstrip()}\n" for line in captured.get().splitlines())
    return text.encode(console.encoding, "backslashreplace").decode(console.encoding)


def write(parts: Iterable[RenderableType], file: TextIO) -> None:
    file.write(text_for(parts, file))
    file.flush()


def show(diagnosis: Diagnosis, file: TextIO) -> None:
    write(page(diagnosis), file)
