"""Lists known leaks and known harmless growth of libraries, with one TOML file for each library.

A finding enters, with its job's package versions and other clues, and the entries that fit it
leave. An entry explains a finding that was measured. It never makes one.
"""

import re
from functools import cache
from pathlib import Path
from typing import Literal

import msgspec
from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from stanch.diagnose.model import Finding, Known


class Signature(msgspec.Struct, forbid_unknown_fields=True):
    """The patterns that identify an entry. Each that is given must match the clue of its name."""

    causes: list[str]
    holder: str = ""
    line: str = ""
    library: str = ""
    process: str = ""
    orphan: str = ""
    native: str = ""


class Workaround(msgspec.Struct, forbid_unknown_fields=True):
    """An edit that `stanch fix` can try. It has either a `statement` or a `call`."""

    summary: str
    effect: str | None = None  # This says how the edit affects what the job computes.
    statement: str = ""  # In this, {module} stands for the name that the file has for `module`.
    module: str = ""
    when: Literal["at the start", "every second", "after the line"] = "every second"
    call: str = ""  # This is the last name of a call on the finding's lines.
    rename_to: str = ""
    arguments: dict[str, str] = {}  # These keywords are set in the call, to Python expressions.


class Entry(msgspec.Struct, forbid_unknown_fields=True):
    id: str
    kind: Literal["leak", "harmless"]
    package: str
    versions: str
    explanation: str
    remedy: str
    link: str
    checked: str
    signature: Signature
    reproduced: str | None = None
    program: str | None = None
    fixed_in: str | None = None  # This is the first release without the problem.
    distribution: str | None = None  # This is the name for pip, if that is not `package`.
    workaround: Workaround | None = None


@cache
def entries() -> list[Entry]:
    files = sorted(Path(__file__).parent.glob("*.toml"))
    tables = [msgspec.toml.decode(f.read_bytes(), type=dict[str, list[Entry]]) for f in files]
    return [entry for table in tables for entry in table["entry"]]


def _is_affected(entry: Entry, version: str | None) -> bool:
    try:
        # A nightly or a local build counts as its release.
        return version is not None and Version(version).base_version in SpecifierSet(entry.versions)
    except InvalidVersion:
        return not entry.versions


def is_known_cache(versions: dict[str, str], native: list[str]) -> bool:
    """Return whether these native functions fill a cache that is known to have a capacity."""
    return any(
        any(re.search(e.signature.native, function) for function in native)
        for e in entries()
        if e.kind == "harmless" and e.signature.native and _is_affected(e, versions.get(e.package))
    )


def known_about(
    finding: Finding,
    versions: dict[str, str],
    holder: str,
    source: list[str],
    libraries: list[str],
    orphan: str,
) -> list[Known]:
    """Return the entries that fit a finding. `versions` has the packages loaded in its process."""
    clues = {
        "holder": [f"{finding.holder} ({finding.holder_detail})", holder] if finding.holder else [],
        "line": source,
        "library": libraries,
        "process": [finding.process.name],
        "orphan": [orphan],
        "native": [frame.function for frame in finding.native_stack],
    }
    return [
        Known(
            id=e.id,
            kind=e.kind,
            package=e.package,
            version=versions[e.package],
            explanation=e.explanation,
            remedy=e.remedy,
            link=e.link,
            reproduced_on=e.reproduced,
            fixed_in=e.fixed_in,
        )
        for e in entries()
        if finding.cause in e.signature.causes
        and _is_affected(e, versions.get(e.package))
        and all(
            any(re.search(pattern, clue) for clue in texts)
            for name, texts in clues.items()
            if (pattern := getattr(e.signature, name))
        )
    ]
