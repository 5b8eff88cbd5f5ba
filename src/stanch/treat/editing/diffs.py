"""Reads a patch that the user brings as a unified diff, whether or not it has been applied."""

import json
import os
import re
from pathlib import Path
from typing import NamedTuple

from unidiff.errors import UnidiffParseError
from unidiff.patch import Hunk, PatchedFile, PatchSet

from stanch.errors import StanchError
from stanch.treat.editing.source import File, UnpatchableError, check_is_users

LARGEST_DIFF = 10 * 2**20
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_HUNK = re.compile(r"^@@(?: -(\d+))?.*\n((?:(?!--- .*\n\+\+\+ |-- $)[-+ \\].*\n|\n)*)", re.M)


class Diff(NamedTuple):
    files: dict[File, bytes]  # This maps each unpatched file to its patched text.
    is_applied: bool


def _recounted(hunk: re.Match[str]) -> str:
    """Return the hunk with correct line counts and with its blank context lines restored."""
    # People and agents who type a diff get its counts wrong, and editors strip its blank lines.
    lines = [line or " " for line in hunk[2].rstrip("\n").split("\n")]
    old, new = (sum(line[0] in marks for line in lines) for marks in (" -", " +"))
    return "\n".join([f"@@ -{hunk[1] or 1},{old} +{hunk[1] or 1},{new} @@", *lines, ""])


def _file_of(patched: PatchedFile) -> File:
    """Find and read the file. Git's paths start at the repository's top, after `a/` or `b/`."""
    names = [name.strip().strip('"') for name in (patched.target_file, patched.source_file)]
    raw = [name.encode(errors="surrogateescape").decode("unicode_escape") for name in names]
    names += [os.fsdecode(name.encode("latin-1")) for name in raw]
    names = [each for name in names for each in (name, name.partition("/")[2]) if each]
    paths = (folder / name for folder in (Path.cwd(), *Path.cwd().parents) for name in names)
    if not (path := next(filter(os.path.isfile, paths), None)):
        raise StanchError(
            f"the diff names {patched.path}, which is not here; if the diff makes that file, "
            "apply the diff first and then give it again"
        )
    try:
        check_is_users(str(path))
        return File(str(path), path.read_bytes())
    except (UnpatchableError, OSError) as error:
        raise StanchError(f"{path} cannot be patched: {error}") from None


def _bare(line: bytes) -> bytes:
    return line.removeprefix(b"\xef\xbb\xbf").rstrip()


def _patched(content: bytes, hunks: list[Hunk], removed: str, added: str) -> bytes | None:
    """Return the text with the hunks applied, or None if one of them fits nowhere."""
    # If a hunk fits in several places, the one nearest to its line number wins.
    lines, done = content.splitlines(keepends=True), []
    ending = b"\r\n" if lines[:1] and lines[0].endswith(b"\r\n") else b"\n"
    bare, passed = list(map(_bare, lines)), 0
    for hunk in hunks:
        steps = [(each.line_type, each.value.encode(errors="surrogateescape")) for each in hunk]
        old = [_bare(text) for mark, text in steps if mark in (" ", removed)]
        fits = [at for at in range(passed, len(lines) + 1) if bare[at : at + len(old)] == old]
        if not fits:
            return None
        at = min(fits, key=lambda place: abs(place + bool(old) - hunk.source_start))
        done += lines[passed:at]
        for mark, text in steps:
            done += [lines[at]] if mark == " " else [text.rstrip(b"\n")] * (mark == added)
            at += mark in (" ", removed)
        passed = at
    done += lines[passed:]
    text = b"".join(line if line.endswith(b"\n") else line + ending for line in done)
    return text if content.endswith(b"\n") else text.removesuffix(ending)


def _is_applied(one: PatchedFile, content: bytes, undone: bytes | None) -> bool:
    """Return whether the file has the diff already. `undone` is its text with the diff undone."""
    # A hunk that only adds lines at an end of its context fits again once it is applied.
    return undone is not None and (not one.removed or _patched(content, one, "-", "+") is None)


def read_diff(data: bytes) -> Diff:
    if len(data) > LARGEST_DIFF:
        raise StanchError("the diff is over 10 MB; give only the files that end the leak")
    text = data.decode(json.detect_encoding(data), "surrogateescape").replace("\r\n", "\n")
    text = _HUNK.sub(_recounted, _COLOUR.sub("", text) + "\n")
    try:
        parts = [part for part in PatchSet(text) if len(part)]
    except UnidiffParseError as error:
        raise StanchError(f"the diff cannot be read: {str(error).strip()}") from None
    # A trial sees a file that is added or removed as it is now, with or without the patch.
    parts = [
        p
        for p in parts
        if not (p.target_file == "/dev/null" or (p.source_file == "/dev/null" and _file_of(p)))
    ]
    if not parts:
        raise StanchError("the diff changes no file; give one as `git diff` or `diff -u` prints it")
    hunks: dict[str, tuple[File, PatchedFile]] = {}
    for part in parts:
        file = _file_of(part)
        if hunks.setdefault(file.path, (file, part))[1] is not part:
            raise StanchError(f"the diff names {part.path} twice; give one diff of all the changes")
    undone = {file: _patched(file.content, part, "+", "-") for file, part in hunks.values()}
    if all(_is_applied(part, file.content, undone[file]) for file, part in hunks.values()):
        return Diff({File(f.path, old or b""): f.content for f, old in undone.items()}, True)
    files = {}
    for file, part in hunks.values():
        if (new := _patched(file.content, part, "-", "+")) is None:
            raise StanchError(f"the diff does not fit {os.path.relpath(file.path)} as it is now")
        files[file] = new
    return Diff(files, is_applied=False)
