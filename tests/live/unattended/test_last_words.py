"""What is left behind when a container is killed whole."""

import sys

import pytest
from namespaces import as_init

from stanch.diagnose.diagnosis import diagnose
from stanch.recording.events import Limit, Process, Reading, Request, SharedMemory, Start, Usage
from stanch.recording.recording import Recording
from stanch.units import MB

CLIMBS = """
    import sys, time
    kept = []
    input()
    for _ in range(int(sys.argv[1])):
        kept.append(b"x" * 2**20)
        time.sleep(0.05)
    print("loaded", flush=True)
    exec(input())
    input()
"""


def climbing(workspace, megabytes, limit="200M", *options):
    message = workspace.write("message", "")
    job = [sys.executable, workspace.write("job.py", CLIMBS), str(megabytes)]
    run = workspace.start("--limit", limit, *options, *job, within=as_init("pod-1", message))
    workspace.recording_when(lambda recording: recording.readings)
    print(file=run.stdin, flush=True)
    assert run.stdout.readline() == "loaded\n"
    return run, message


def after_more_readings(workspace):
    count = len(workspace.recording_when(bool).readings)
    workspace.recording_when(lambda recording: len(recording.readings) > count + 2)


def test_the_log_the_message_and_the_next_attempt_all_name_the_line(workspace, receiver):
    run, message = climbing(workspace, 190)
    log = iter(run.stderr)
    assert any("The diagnosis so far" in line for line in log)
    assert any("job.py:5" in line for line in log)
    after_more_readings(workspace)
    workspace.close()
    assert "job.py:5" in message.read_text().partition("The diagnosis so far")[2]

    second = workspace.start("--notify", receiver.url, "cat", within=as_init("pod-2"))
    said = [second.stderr.readline() for _ in range(4)]
    assert said[1] == "stanch: the last attempt, on pod-1, ran out of memory:\n"
    assert "DIED" in said[2] and "job.py:5" in said[3]
    assert "on pod-2: DIED The main process on pod-1" in receiver.next()["text"]


def test_a_climb_between_two_slow_readings_is_seen(workspace):
    slow = "from stanch.doctor import watch; watch._READING_SECONDS = 60\n"
    doctor = [sys.executable, "-c", slow + "from stanch.__main__ import main; main()"]
    job = [sys.executable, workspace.write("job.py", CLIMBS), "190"]
    run = workspace.spawn([*doctor, "run", "--out", "rec", "--limit", "200M", *job])
    workspace.recording_when(lambda recording: recording.readings)
    assert "is left of your limit" in run.communicate("\nimport time; time.sleep(5)\n\n")[1]


def test_a_recording_that_stops_in_the_middle_of_a_spike_shows_the_death():
    def reading(time, held):
        usages = {1: Usage(held * MB, held * MB)}
        return Reading(time, usages, SharedMemory(), Limit(700 * MB, (700 - held) * MB, "cgroup"))

    recording = Recording(Start("host", "train.py", 0, "0"))
    asked = Request(4.9, 1, "granted", 800 * MB, None, Usage(100 * MB, 100 * MB))
    for event in Process(1, 9, "train.py", True, 0), reading(4.5, 100), asked, reading(5, 300):
        recording.add(event)
    recording.abandon()
    assert diagnose(recording).death.requested_bytes == 800 * MB
    recording.readings[-1] = reading(5, 100)  # The granted memory was never written.
    assert diagnose(recording).death is None


def test_a_job_that_loads_and_fits_raises_no_alarm(workspace):
    run, message = climbing(workspace, 170)
    after_more_readings(workspace)
    assert "diagnosis so far" not in run.communicate("\n\n")[1]
    assert (workspace.report()["alarms"], message.read_text()) == ([], "")


@pytest.mark.parametrize(
    ("last_step", "left"),
    [
        ("kept.clear()", ""),
        ("exit(3)", ""),
        ("open('/dev/termination-log', 'w').write('bad config'); exit(3)", "bad config"),
    ],
)
def test_the_message_is_taken_back_when_the_job_does_not_die_of_it(workspace, last_step, left):
    run, message = climbing(workspace, 190)
    after_more_readings(workspace)
    assert "is left of your limit" in message.read_text()
    run.communicate(f"{last_step}\n\n")
    assert message.read_text() == left


def test_a_death_that_stanch_outlives_is_the_message(workspace):
    run, message = climbing(workspace, 190)
    run.communicate("import os; os.kill(os.getpid(), 9)\n")
    assert run.returncode == 137 and "DIED  The main process was killed" in message.read_text()
