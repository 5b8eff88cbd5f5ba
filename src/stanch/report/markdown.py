"""The diagnosis as a Markdown bug report, with home folders left out of its paths."""

import os
import re
from collections.abc import Iterator

from stanch.diagnose.model import Diagnosis, Line
from stanch.recording.events import short_place
from stanch.report.extremes import part_of
from stanch.report.outline import outline_of
from stanch.report.sections import Section
from stanch.report.stderr import plain

_HOMES = r"(/[\w.-]+)*?/home/[^/\s'\"]+|/(Users|users|scratch)/[^/\s'\"]+|/root"
_MARKUP = re.compile(r"[\\`*_\[\]<>&|~#@$!]|(?<=\w):(?=//|\w+:)")


def _private(text: str) -> str:
    own = os.path.expanduser("~")
    homes = f"{re.escape(own)}|{_HOMES}" if len(own) > 1 else _HOMES
    return re.sub(rf"(?<![\w/.])({homes})(?![\w.-])", "~", plain(text))


def _code(text: str) -> str:
    text = _private(text)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if len(fence) > 1 else f"`{text}`"


def _prose(text: str) -> str:
    """Escape anything that could be markup, except `names` in backticks, which stay code."""
    pieces = re.split(r"(`[\w%][\w. -]*`)", _private(text))
    pieces[::2] = [_MARKUP.sub(r"\\\g<0>", piece) for piece in pieces[::2]]
    return "".join(pieces)


def _place(line: Line) -> str:
    _, in_library, inside = line.file.rpartition("-packages/")
    return f"{inside}:{line.line}" if in_library else short_place(line.file, line.line)


def _section(section: Section) -> Iterator[str]:
    yield f"**{section.word}** {_prose(section.headline)}"
    yield ""
    for line in section.lines:
        source = f": {_code(line.text)}" if line.text else ""
        yield f"- **{part_of(line)}** {_code(_place(line))}{source}"
    stack = section.finding.native_stack if section.finding else []
    for row in (row for row in section.rows if row.title != "native"):
        link = f" <{row.link}>" if row.link else ""
        yield f"- **{row.title}** {_code(row.text) if row.is_code else _prose(row.text)}{link}"
    if section.rows:
        yield ""
    if stack:
        yield from ("The native stack that allocates most, innermost first:", "")
        yield from (
            f"    {_private(frame.function)}  ({_private(frame.library)})" for frame in stack
        )
        yield ""


def _table(columns: dict[str, list[str]]) -> Iterator[str]:
    yield f"| {' | '.join(columns)} |"
    yield "|---" * len(columns) + "|"
    for row in zip(*columns.values(), strict=True):
        yield f"| {' | '.join(map(_prose, row))} |"
    yield ""


def markdown(diagnosis: Diagnosis) -> str:
    outline = outline_of(diagnosis)
    lines = [line for section in outline.sections for line in _section(section)]
    lines += _table(outline.machines) if outline.machines else ()
    lines += _table(outline.holders) if outline.holders else ()
    for remark in (*outline.buffers, *outline.remarks, outline.ending):
        lines += [_prose(remark), ""]
    versions = diagnosis.versions
    lines += _table({"software": list(versions), "version": list(versions.values())})
    return "\n".join(lines)
