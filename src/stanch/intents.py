"""Reads which holders the user means to grow, from `--intended` and from pyproject.toml."""

import contextlib
from pathlib import Path

from stanch.errors import StanchError
from stanch.units import parse_size


def parse_intents(texts: list[str] | None) -> dict[str, int | None]:
    """Return the size that each holder may reach, or None for one that has no size."""
    intents = {}
    for text in texts or ():
        holder, has_size, size = (part.strip() for part in text.partition("="))
        if not holder:
            raise StanchError(f"{text!r} names no holder; write it like history or replay=8G")
        intents[holder] = parse_size(size) if has_size else None
    return intents


def _in_project(path: Path) -> list[str]:
    content = path.read_bytes()
    if b"tool.stanch" not in content:
        return []  # Another tool's mistake in this file must not stop the job.
    import msgspec

    class Settings(msgspec.Struct, forbid_unknown_fields=True):
        intended: list[str] | str = []

    table = msgspec.toml.decode(content.decode("utf-8-sig")).get("tool", {}).get("stanch", {})
    intended = msgspec.convert(table, Settings).intended
    return [intended] if isinstance(intended, str) else intended


def intents_here(flags: list[str] | None = None) -> dict[str, int | None]:
    """Return the intents of the nearest pyproject.toml, and over them those of the flags."""
    path = None
    with contextlib.suppress(OSError):  # The working folder may be gone, or its parents closed.
        paths = (folder / "pyproject.toml" for folder in (Path.cwd(), *Path.cwd().parents))
        path = next(filter(Path.is_file, paths), None)
    try:
        of_project = parse_intents(_in_project(path) if path else [])
    except (OSError, ValueError, StanchError) as error:
        raise StanchError(f"cannot read [tool.stanch] in {path}: {error}") from None
    return of_project | parse_intents(flags)
