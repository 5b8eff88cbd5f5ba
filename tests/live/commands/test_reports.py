"""Markdown, the API, `compare` and `top`, on recordings of a real job."""

import asyncio
import json
import os
import pty
import subprocess
import sys

import msgspec
import pytest
from markdown_it import MarkdownIt
from textual.widgets import DataTable

import stanch
from stanch.diagnose.changes import changes_between
from stanch.diagnose.chart_data import chart_data_of
from stanch.recording.reader import read_parts
from stanch.report.live import Top


def test_markdown_has_versions_no_home_and_no_markup_of_the_users(workspace, recordings):
    text = workspace.stanch("report", recordings / "leaky", "--markdown", check=True).stdout
    assert "somebody" not in text and "~/data" in text and "\x1b" not in text
    page = MarkdownIt("commonmark", {"html": True}).enable("table").render(text)
    assert "<img" not in page and "<b id" not in page and "&lt;img src=x" in page
    assert f"<td>python</td>\n<td>{sys.version.split()[0]}</td>" in page


def test_json_escapes_what_a_terminal_would_act_on(workspace):
    name = "模型\u009b2J\u202e\x7f\U000e0001.py"
    workspace.run(sys.executable, workspace.write(name, "").name)
    printed = workspace.stanch("report", "rec", "--json").stdout
    assert printed.replace("\n", "").isprintable() and "模型" in printed
    assert json.loads(printed)["job"]["program"] == name


def test_the_api_gives_what_the_json_does(workspace, recordings):
    diagnosis = stanch.read_report(str(recordings / "leaky"))
    assert isinstance(diagnosis, stanch.Diagnosis)
    assert isinstance(diagnosis.findings[0], stanch.Finding)
    printed = workspace.stanch("report", recordings / "leaky", "--json").stdout
    assert msgspec.json.decode(printed, type=stanch.Diagnosis) == diagnosis
    assert diagnosis.findings[0].bytes_per_step == pytest.approx(20_000, rel=0.3)
    with pytest.raises(stanch.StanchError, match="no folder"):
        stanch.read_report(recordings / "absent")


@pytest.mark.parametrize(
    ("before", "after", "code", "kind"),
    [
        ("leaky", "fixed", 0, "went"),
        ("fixed", "leaky", 99, "came"),
        ("leaky", "moved", 0, "stayed"),
    ],
)
def test_compare(workspace, recordings, before, after, code, kind):
    done = workspace.stanch("compare", recordings / before, recordings / after, "--json")
    changes = json.loads(done.stdout)["changes"]
    kinds = {(c["after"] or c["before"])["holder"].split()[-1]: c["kind"] for c in changes}
    assert (done.returncode, kinds) == (code, {"kept": kind, "replay": "stayed"})
    assert kind in workspace.stanch("compare", recordings / before, recordings / after).stdout


def test_a_run_that_is_too_short_cures_nothing(workspace, recordings):
    workspace.run("true")
    done = workspace.stanch("compare", recordings / "leaky", "rec")
    assert done.returncode == 98 and "went" not in done.stdout
    assert workspace.stanch("compare", "rec", recordings / "leaky").returncode == 98


def test_a_leak_is_worse_if_it_grows_by_the_step_not_by_the_minute(recordings):
    before, after = (stanch.read_report(recordings / "leaky") for _ in range(2))
    after.findings[0].bytes_per_second *= 3
    assert changes_between(before, after).outcome == "same"
    after.findings[0].bytes_per_step *= 3
    assert changes_between(before, after).outcome == "worse"


def test_a_leak_that_gives_way_to_a_buffer_too_large_is_no_better(recordings):
    before, after = (stanch.read_report(recordings / name) for name in ("leaky", "fixed"))
    after.forecast.fits = False
    assert changes_between(before, after).outcome == "worse"


def test_a_page_sent_to_stdout_is_appended(workspace, recordings):
    script = 'echo earlier > log; "$0" report "$1" --html /dev/stdout >> log'
    workspace.plain("sh", "-c", script, workspace.command, recordings / "leaky", check=True)
    assert (workspace.folder / "log").read_text().startswith("earlier\n<!doctype")


def test_top_follows_the_recording(recordings):
    [recording] = read_parts(recordings / "leaky")
    app = Top(chart_data_of([recording.until(10)]), lambda: chart_data_of([recording]))

    def shown():
        return " ".join(map(str, app.query_one(DataTable).get_row_at(0)))

    async def look():
        async with app.run_test(size=(140, 40)) as pilot:
            assert "<img src=x onerror=alert(1)>[red].py" in shown()
            assert not shown().endswith("leak")
            for _ in range(600):
                await pilot.pause(0.1)
                if shown().endswith("leak"):
                    break
            assert "▁" in shown() and "█" in shown() and "MB/min" in shown()
            screen = app.export_screenshot()
            assert "LEAK" in screen and "min&#160;left" in screen
            await pilot.press("q")

    asyncio.run(look())
    assert app.return_code == 0


def on_terminal(workspace, columns, *words, **variables):
    reader, terminal = pty.openpty()
    environment = {k: v for k, v in workspace.env.items() if "COLOR" not in k}
    environment |= {"TERM": "xterm", "COLUMNS": str(columns), **variables}
    with subprocess.Popen([workspace.command, *words], stdout=terminal, env=environment):
        os.close(terminal)
        output = b""
        with open(reader, "rb", buffering=0) as file, pytest.raises(OSError):
            while True:
                output += file.read(4096)
    return output.decode()


def test_colour_only_on_a_terminal_and_never_with_no_color(workspace, recordings):
    words = ("report", recordings / "leaky")
    assert "\x1b[1;31mLEAK" in on_terminal(workspace, 80, *words)
    assert "31m" not in on_terminal(workspace, 80, *words, NO_COLOR="1")
    assert "\x1b" not in workspace.stanch(*words).stdout
    narrow = on_terminal(workspace, 40, *words, TERM="unknown", TTY_COMPATIBLE="")
    assert "\x1b[2J" not in narrow and "kept.append" in narrow


def test_a_reader_that_leaves_early_causes_no_traceback(workspace, recordings):
    done = workspace.plain(
        "sh", "-c", '"$0" report "$1" --json | true', workspace.command, recordings / "leaky"
    )
    assert done.stderr == ""


def test_the_shell_completes_commands_and_options(workspace):
    def completions(line):
        words = {"COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
        env = workspace.env | words | {"_STANCH_COMPLETE": "complete_bash"}
        return workspace.stanch(env=env).stdout.split()

    assert completions("stanch co") == ["compare"]
    assert completions("stanch report --ht") == ["--html"]
