"""The catalogue's data, and when an entry is attached to a finding."""

import re

import pytest
from interpreters import ROOT
from packaging.specifiers import SpecifierSet

from stanch.diagnose.catalogue import entries, known_about
from stanch.diagnose.model import Finding, ProcessName

CAUSES = set(
    re.findall(
        r"`(\w+)`", "".join(re.findall(r"(?m)^### .*", (ROOT / "docs/causes.md").read_text()))
    )
)


@pytest.mark.parametrize("entry", entries(), ids=lambda entry: entry.id)
def test_an_entry_is_whole(entry):
    signature = entry.signature
    patterns = [getattr(signature, name) for name in signature.__struct_fields__[1:]]
    assert any(patterns), "it would fit any finding"
    assert not any(re.search(pattern, "global kept (list of 9)") for pattern in patterns if pattern)
    assert set(signature.causes) <= CAUSES
    assert entry.link.startswith("https://")
    assert (entry.reproduced is None) == (entry.program is None)
    if entry.reproduced:
        assert entry.reproduced in SpecifierSet(entry.versions)
        assert (ROOT / entry.program).is_file()
    assert [other.id for other in entries()].count(entry.id) == 1


@pytest.mark.parametrize(
    ("cause", "versions", "fits"),
    [
        ("refcount_leak", {"tensorflow": "2.4.1"}, True),
        ("refcount_leak", {"tensorflow": "2.5.0rc1+local"}, True),
        ("refcount_leak", {"tensorflow": "2.6.0"}, False),
        ("refcount_leak", {"tensorflow": "unknown"}, False),
        ("refcount_leak", {}, False),
        ("container_growth", {"tensorflow": "2.4.1"}, False),
    ],
)
def test_an_entry_needs_its_cause_its_signature_and_its_version(cause, versions, fits):
    process = ProcessName(1, "train.py", True, "host", None)
    finding = Finding(
        verdict="leak",
        cause=cause,
        process=process,
        bytes_per_second=1,
        lines=[],
        holder=None,
        why="",
        advice="",
    )
    assert bool(known_about(finding, versions, "", [], orphan="str")) == fits
    assert known_about(finding, versions, "", [], orphan="ndarray") == []
