"""Names the code of a notebook as its author sees it: by the cell, and the line within that."""

import ast
import contextlib
import os
import re
from typing import NamedTuple

from stanch.collect.sampler.tables import Header, SamplerTables
from stanch.collect.system import proc
from stanch.recording.events import CELL

_LOOKS_LIKE_A_CELL = re.compile(rb"<ipython-input-(\d+)-|.*/ipykernel_\d+/")
_TIMED = (b"<timed exec>", b"<timed eval>")
_MAGIC = re.compile(r"get_ipython\(\)\.run_cell_magic\(.*\)\s*")


class Cell(NamedTuple):
    number: int
    text: str


def _as_typed(text: str) -> str:
    """Return a cell as it was typed. IPython turns a cell that begins with %% into one call."""
    with contextlib.suppress(SyntaxError, ValueError):
        if _MAGIC.fullmatch(text):
            name, options, body = ast.literal_eval(text[text.index("magic(") + len("magic") :])
            return f"%%{name} {options}".rstrip() + f"\n{body}"
    return text


class Cells:
    """The cells of one kernel. A cell that is run again unchanged goes by its newest number."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._by_file: dict[bytes, Cell] = {}
        self._timed: Cell | None = None
        self._seen = 0

    def read(self, tables: SamplerTables, header: Header) -> list[tuple[int, int]]:
        """Return the number of each new run of a cell, and its start on the samples' clock."""
        runs = []
        for time_ms, file, text, number in tables.cells(header, self._seen):
            in_name = (found := _LOOKS_LIKE_A_CELL.match(file)) and found[1]
            number = number or int(in_name or len(self._by_file) + 1)
            self._by_file[file] = cell = Cell(number, _as_typed(proc.printable(text)))
            is_latest = not self._timed or number >= self._timed.number
            self._timed = cell if cell.text.startswith("%%time") and is_latest else self._timed
            runs.append((number, time_ms))
        self._seen = header.cells_seen
        return runs

    def find(self, file: bytes, line: int) -> tuple[str, int, str] | None:
        """Return the cell's name, the line number and its text, or None if it is not a cell."""
        cell = self._by_file.get(file)
        if file in _TIMED and self._timed:
            cell, line = self._timed, line + 1
        if cell is None and not _LOOKS_LIKE_A_CELL.match(file):
            return None
        lines = cell.text.split("\n") if cell else []
        name = os.path.join(f"kernel {self._pid}", f"{CELL}[{cell.number if cell else ' '}]")
        return name, line, lines[line - 1] if 0 < line <= len(lines) else ""
