"""Which release of which package a file of the job belongs to, by pip's own records."""

import contextlib
import functools
from collections.abc import Iterable
from pathlib import Path


@functools.cache
def _release_with(folder: str, file: str) -> tuple[str, str] | None:
    """The likeliest records are read first, since some have megabytes."""
    top = file.partition("/")[0].partition(".")[0].lower()
    with contextlib.suppress(OSError):
        records = Path(folder).glob("*.dist-info/RECORD")
        for record in sorted(
            records, key=lambda path: not path.parent.name.lower().startswith(top)
        ):
            if b"\n%s," % file.encode() in b"\n" + record.read_bytes():
                name, _, version = record.parent.name.removesuffix(".dist-info").partition("-")
                return name.replace("_", "-").lower(), version
    return None


def versions_behind(root: str, paths: Iterable[str]) -> dict[str, str]:
    """By the names that pip knows. `root` goes before each path."""
    by_package = {}
    for path in sorted(paths):
        folder, mark, file = path.rpartition("-packages/")
        if mark:
            by_package[folder, tuple(file.split("/")[:2])] = root + folder + mark, file
    return dict(filter(None, (_release_with(*pair) for pair in by_package.values())))
