"""A diff that the user brings is read as git, diff, an editor or a coding agent writes it."""

import codecs
import re

import pytest

from stanch.errors import StanchError
from stanch.treat.editing.diffs import read_diff

OLD = "import os\n\nkept = []\nwhile True:\n    frame = urandom(9)  # é\n\n    kept.append(frame)\n"
NEW = OLD.replace("append(frame)", "append(len(frame))") + "    del kept[:-3]\n"
SAVED_AS = {
    "plain": str.encode,
    "windows": lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "blank lines stripped": lambda text: text.replace("\n \n", "\n\n").rstrip().encode(),
    "wrong numbers": lambda text: re.sub("@@.*@@", "@@ -40,2 +40,2 @@", text).encode(),
    "in colour": lambda text: re.sub(r"(?m)^[-+].*", "\x1b[32m\\g<0>\x1b[m", text).encode(),
    "no numbers": lambda text: re.sub("@@.*@@", "@@", text).encode(),
    "in a message": lambda text: f"Try this:\n\n```diff\n{text}```\n- It keeps less.\n".encode(),
    "by mail": lambda text: f"Subject: Fix\n\n---\n a | 1 +\n\n{text}-- \n2.39.5\n\n".encode(),
}


@pytest.fixture
def script(workspace, monkeypatch):
    path = workspace.write("my runs/entraîne.py", OLD)
    for words in ("init", "add ."):
        workspace.plain("git", *words.split(), check=True)
    monkeypatch.chdir(path.parent)
    return path


def git_diff(workspace, script, new):
    script.write_text(new)
    return workspace.plain("git", "diff").stdout


def texts_of(data):
    diff = read_diff(data)
    [(file, new)] = diff.files.items()
    return file.content.decode(), new.decode(), diff.is_applied


@pytest.mark.parametrize("way", SAVED_AS)
def test_a_diff_gives_both_texts_whether_or_not_it_is_applied(workspace, script, way):
    data = SAVED_AS[way](git_diff(workspace, script, NEW))
    assert texts_of(data) == (OLD, NEW, True)
    script.write_text(OLD)
    assert texts_of(data) == (OLD, NEW, False)


@pytest.mark.parametrize("new", [f"{OLD}    kept.clear()\n", OLD.replace("import os\n", "")])
def test_a_diff_that_only_adds_or_removes_is_not_applied_twice(workspace, script, new):
    data = git_diff(workspace, script, new).encode()
    assert texts_of(data) == (OLD, new, True)
    script.write_text(OLD)
    assert texts_of(data) == (OLD, new, False)


def test_added_lines_end_as_the_files_own_do(workspace, script):
    data = git_diff(workspace, script, NEW).encode()
    script.write_bytes(OLD.replace("\n", "\r\n").encode())
    assert texts_of(data)[1] == NEW.replace("\n", "\r\n")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: "", "changes no file"),
        (lambda text: NEW, "changes no file"),
        (lambda text: text.replace("urandom", "random"), "does not fit"),
        (lambda text: text.replace(".py", "_2.py"), "which is not here"),
        (lambda text: text * 2, "twice"),
        (lambda text: text * 40_000, "over 10 MB"),
    ],
)
def test_a_diff_that_cannot_be_used_is_refused_with_the_cause(workspace, script, change, message):
    with pytest.raises(StanchError, match=message):
        read_diff(change(git_diff(workspace, script, NEW)).encode())
