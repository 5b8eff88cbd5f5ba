"""Edits keep the rest of a file byte for byte, and are written only where it is safe."""

import codecs
import os

import libcst as cst
import pytest

from stanch.errors import StanchError
from stanch.treat.editing.apply import write_files
from stanch.treat.editing.patch import Edits, diff_of, edited
from stanch.treat.editing.source import Source, Sources

OLD = "# é\nimport os  # why\n\nfor step in steps:\n    # keep it\n    kept.append( step )\n"
NEW = OLD.replace("why\n", "why\nimport gc\n") + "    if step:\n        gc.collect()\n"
SAVED_AS = {
    "plain": lambda text: text.encode(),
    "windows": lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
    "latin-1": lambda text: f"# coding: latin-1\n{text}".encode("latin-1"),
    "tabs": lambda text: text.replace("    ", "\t").encode(),
    "no last line end": lambda text: text.rstrip("\n").encode(),
}


def patched(path):
    source = Source(str(path))
    edits, [call] = Edits(source), source.all(cst.Call)
    return edited([edits.after(call, f"if step:\n    {edits.module('gc')}.collect()")])


@pytest.fixture
def script(tmp_path):
    path = tmp_path / "train.py"
    path.write_text(OLD)
    return path


@pytest.mark.parametrize("way", SAVED_AS)
def test_layout_encoding_and_line_ends_are_kept(script, way):
    script.write_bytes(SAVED_AS[way](OLD))
    write_files(patched(script))
    assert script.read_bytes() == SAVED_AS[way](NEW)


@pytest.mark.parametrize("way", ["plain", "tabs", "no last line end"])
def test_git_accepts_the_diff(workspace, script, monkeypatch, way):
    script.write_bytes(SAVED_AS[way](OLD))
    monkeypatch.chdir(script.parent)
    workspace.plain("git", "apply", "-p0", input=diff_of(patched(script)), check=True)
    assert script.read_bytes() == SAVED_AS[way](NEW)


def test_an_import_does_not_take_a_name_that_is_in_use(script):
    script.write_text(f"from time import time as gc\n{OLD}")
    [content] = patched(script).values()
    assert b"import gc as gc_\n" in content and b"gc_.collect()" in content


def test_a_link_stays_a_link_and_the_mode_stays(script):
    script.chmod(0o750)
    (link := script.with_name("link.py")).symlink_to(script)
    write_files(patched(link))
    assert link.is_symlink() and script.read_text() == NEW
    assert script.stat().st_mode & 0o777 == 0o750


@pytest.mark.parametrize("links", [0, 1])
def test_hard_links_and_extended_attributes_stay(script, links):
    others = [script.with_name("other.py")] * links
    for other in others:
        other.hardlink_to(script)
    os.setxattr(script, "user.origin", b"lab")
    os.utime(script, (0, 0))
    write_files(patched(script))
    assert [path.read_text() for path in script.parent.iterdir()] == [NEW] * (1 + links)
    assert all(map(script.samefile, others)) and os.getxattr(script, "user.origin") == b"lab"
    assert script.stat().st_mtime > 0  # Otherwise Python would go on using its cached bytecode.


def test_one_changed_file_keeps_all_from_being_written(script):
    (other := script.with_name("other.py")).write_text(OLD)
    files = patched(script) | patched(other)
    other.write_text(f"{OLD}# edited meanwhile\n")
    with pytest.raises(StanchError, match=r"other\.py changed since the trial"):
        write_files(files)
    assert script.read_text() == OLD and sorted(script.parent.iterdir()) == [other, script]


def test_an_installed_library_is_never_patched_even_through_a_link(tmp_path):
    (library := tmp_path / "site-packages" / "library.py").parent.mkdir()
    library.write_text(OLD)
    (link := tmp_path / "mine.py").symlink_to(library)
    assert Sources().obstacle(str(link)) == "it belongs to an installed library"
