"""`--notify`, against receivers on loopback."""

import json
import signal
import sys

import psutil
import pytest

from stanch.units import MB

LEAKS = "import os, time\nkept = []\nwhile 1: kept.append(os.urandom(20_000)); time.sleep(0.02)"
HOSTILE = "<!channel> @everyone [a](b) *c*.py"
ONE_LINE = "kept = b'x' * (50 << 20)\ninput()"


def over_its_limit(workspace, url, name="train.py"):
    return workspace.start(
        "--limit", "30M", "--notify", url, sys.executable, workspace.write(name, ONE_LINE)
    )


def test_a_leak_comes_with_its_sentence_its_forecast_and_the_jobs_name(workspace, receiver):
    workspace.env |= {"STANCH_NOTIFY": f" {receiver.url}/hook\n", "SLURM_JOB_ID": "41"}
    run = workspace.start("--limit", "2G", sys.executable, workspace.write("train.py", LEAKS))
    body = receiver.next()
    said = next(line for line in run.stderr if "LEAK" in line).removeprefix("stanch: ").strip()
    host = workspace.report()["job"]["host"]
    assert body["text"] == f"stanch, train.py on {host} (Slurm job 41): {said}"
    assert body["job"] == {"program": "train.py", "host": host, "slurm_job": "41"}
    assert body["kind"] == "leak" and "Out of memory (your limit of 2 GB) in about" in said
    assert body["forecast"]["limit_bytes"] == 2048 * MB and body["forecast"]["seconds_left"] > 600


def test_running_out_passing_the_limit_and_dying_are_each_sent_once(workspace, receiver):
    options = ["--limit", "200M", "--notify", receiver.url, "--on-alarm", "touch ran"]
    run = workspace.start(*options, sys.executable, workspace.job("dying.py"), "climb_fast")
    workspace.recording_when(lambda recording: recording.readings)
    print(file=run.stdin, flush=True)
    bodies = [receiver.next(), receiver.next()]
    [job] = [child for child in psutil.Process(run.pid).children() if "dying.py" in child.cmdline()]
    job.send_signal(signal.SIGKILL)
    said = run.communicate()[1]
    bodies += receiver.so_far()
    assert [body["kind"] for body in bodies] == ["running_out", "over_limit", "death"]
    place = f"dying.py:{workspace.line_of('dying.py', 'the fast climb')}"
    assert all(place in body["text"] and body["forecast"]["limit_bytes"] for body in bodies)
    assert said.count("stanch: OVER LIMIT The job has passed your limit of 200 MB") == 1
    assert not (workspace.folder / "ran").exists()


def test_slack_gets_text_that_mentions_nobody(workspace, receiver):
    over_its_limit(workspace, f"{receiver.url}/services/T01/B01/key", HOSTILE)
    body = receiver.next()
    assert body["text"].startswith("stanch, &lt;!channel&gt; @everyone") and not body["mrkdwn"]


def test_discord_gets_text_that_mentions_nobody(workspace, receiver):
    over_its_limit(workspace, f"{receiver.url}/api/webhooks/1/key?thread_id=2", HOSTILE)
    body = receiver.next()
    assert r"\[a\](b) \*c\*.py" in body["content"] and body["allowed_mentions"] == {"parse": []}


def test_teams_gets_a_card(workspace, receiver):
    over_its_limit(
        workspace, f"{receiver.url}/workflows/a1/triggers/manual/paths/invoke?s=1", HOSTILE
    )
    [attachment] = receiver.next()["attachments"]
    assert attachment["contentType"] == "application/vnd.microsoft.card.adaptive"
    [[run]] = [block["inlines"] for block in attachment["content"]["body"]]
    assert run["type"] == "TextRun" and HOSTILE in run["text"] and "OVER LIMIT" in run["text"]


def test_a_receiver_that_fails_once_is_tried_again(workspace, receiver):
    receiver.answers = [503]
    run = over_its_limit(workspace, receiver.url)
    assert receiver.next() == receiver.next()
    assert "--notify" not in run.communicate("\n")[1]


@pytest.mark.parametrize(("answer", "problem"), [(404, "404"), (302, "302"), (None, "")])
def test_a_bad_receiver_is_told_of_and_costs_the_job_nothing(workspace, receiver, answer, problem):
    receiver.answers = [answer]
    run = over_its_limit(workspace, f"{receiver.url}/hunter2")
    receiver.next()
    count = len(workspace.recording_when(bool).readings)
    workspace.recording_when(lambda recording: len(recording.readings) > count + 3)
    said = run.communicate("\n")[1]
    assert run.returncode == 0 and receiver.so_far() == []
    assert any("may not have reached 127.0.0.1" in s and problem in s for s in said.splitlines())
    assert "hunter2" not in said + json.dumps(workspace.report())


def test_a_url_that_is_missing_does_not_stop_the_job(workspace):
    assert "no alarm is sent" in workspace.run("--notify", "", "true", check=True).stderr
    workspace.env["STANCH_NOTIFY"] = "hunter2"
    said = workspace.run("true", check=True).stderr
    assert "no alarm is sent" in said and "hunter2" not in said
