"""Finds which release of which package a file of the job belongs to, from pip's records."""

import contextlib
from collections.abc import Iterable
from pathlib import Path

_releases: dict[tuple[str, ...], tuple[str, str] | None] = {}


def _release_with(folder: str, file: str) -> tuple[str, str] | None:
    """Find the release that lists a file. Likely records come first, as some have megabytes."""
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


def release_of(path: str) -> tuple[str, str] | None:
    """Return the name and version of a file's package. A subpackage is taken to have just one."""
    folder, mark, file = path.rpartition("-packages/")
    key = folder, *file.split("/")[:2]
    if mark and key not in _releases:
        _releases[key] = _release_with(folder + mark, file)
    return _releases.get(key)


def versions_behind(root: str, paths: Iterable[str]) -> dict[str, str]:
    """Return the versions of the packages that own `paths` under `root`, by pip's names."""
    return dict(filter(None, (release_of(root + path) for path in sorted(paths))))
