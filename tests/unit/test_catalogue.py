"""The catalogue's data, and when an entry is attached to a finding."""

import ast
import re
import runpy

import pytest
from interpreters import ROOT
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from stanch.diagnose.catalogue import entries, known_about
from stanch.diagnose.model import Finding, ProcessName

CAUSES = set(
    re.findall(
        r"`(\w+)`", "".join(re.findall(r"(?m)^### .*", (ROOT / "docs/causes.md").read_text()))
    )
)
RUNNER = runpy.run_path(str(ROOT / "benchmarks/catalogue.py"))
each_entry = pytest.mark.parametrize("entry", entries(), ids=lambda entry: entry.id)


def _pinned(setup, entry):
    return RUNNER["own_pin"](setup, entry).partition("==")[2]


@each_entry
def test_an_entry_is_whole(entry):
    signature = entry.signature
    patterns = [getattr(signature, name) for name in signature.__struct_fields__[1:]]
    assert any(patterns), "it would fit any finding"
    assert not any(re.search(pattern, "global kept (list of 9)") for pattern in patterns if pattern)
    assert set(signature.causes) <= CAUSES
    assert entry.link.startswith("https://")
    assert entry.explanation and entry.remedy and entry.checked
    assert [other.id for other in entries()].count(entry.id) == 1


@each_entry
def test_an_entry_was_reproduced_by_a_program_that_pins_that_version(entry):
    assert entry.reproduced in SpecifierSet(entry.versions)
    assert (ROOT / entry.program).is_file()
    assert _pinned(RUNNER["setup_of"](entry), entry) == entry.reproduced


@pytest.mark.parametrize("entry", [e for e in entries() if e.fixed_in], ids=lambda e: e.id)
def test_the_release_that_fixes_an_entry_ends_its_versions(entry):
    assert entry.fixed_in not in SpecifierSet(entry.versions)
    ends = [Version(each.version) for each in SpecifierSet(entry.versions) if each.operator == "<"]
    assert ends == [Version(entry.fixed_in)]
    upgraded = RUNNER["upgraded"](RUNNER["setup_of"](entry), entry)
    assert _pinned(upgraded, entry) == entry.fixed_in


@pytest.mark.parametrize("entry", [e for e in entries() if e.workaround], ids=lambda e: e.id)
def test_a_workaround_is_one_edit(entry):
    workaround = entry.workaround
    assert bool(workaround.statement) != bool(workaround.call)
    assert bool(workaround.call) == bool(workaround.rename_to or workaround.arguments)
    for code in (workaround.statement.format(module="m"), *workaround.arguments.values()):
        ast.parse(code)


def test_the_manual_counts_the_entries():
    assert f"{len(entries())} entries" in (ROOT / "docs/catalogue.md").read_text()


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
    assert bool(known_about(finding, versions, "", [], [], orphan="str")) == fits
    assert known_about(finding, versions, "", [], [], orphan="ndarray") == []
