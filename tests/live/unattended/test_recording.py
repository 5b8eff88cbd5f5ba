import math
import os
import resource
import sys

import pytest
import stored
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from stanch.diagnose.diagnosis import diagnose
from stanch.errors import StanchError
from stanch.recording import events, frames
from stanch.recording.reader import read_parts
from stanch.recording.writer import Writer

START = events.Start("host", "train.py", 0, "0")


def reading(time):
    usage = events.Usage(int(time), int(time), sites={1: (int(time), 0)})
    return events.Reading(time, {1: usage}, events.SharedMemory(), events.Limit(9, 9, "machine"))


READINGS = [reading(float(second)) for second in range(20)]
WHOLE = frames.header() + b"".join(map(frames.encode, [START, *READINGS]))


def read_bytes(tmp_path_factory, data):
    folder = tmp_path_factory.mktemp("recording")
    (folder / "host.stanch").write_bytes(data)
    return read_parts(folder)[0]


@given(st.integers(len(frames.header() + frames.encode(START)), len(WHOLE)))
def test_a_cut_recording_gives_every_whole_event(tmp_path_factory, length):
    recording = read_bytes(tmp_path_factory, WHOLE[:length])
    count = len(recording.readings)
    assert recording.readings == READINGS[:count]
    assert len(WHOLE) - length > len(b"".join(map(frames.encode, READINGS[count + 1 :]))) - 1
    assert not recording.notes


@given(st.integers(frames.HEADER.size, len(WHOLE) - 1), st.integers(1, 255))
def test_a_changed_byte_never_gives_a_wrong_event(tmp_path_factory, place, change):
    data = bytearray(WHOLE)
    data[place] ^= change
    try:
        readings = read_bytes(tmp_path_factory, data).readings
    except StanchError as error:
        assert "damaged" in str(error)
    else:
        assert len(readings) < len(READINGS)
        assert readings == READINGS[: len(readings)]


@given(st.data())
def test_a_real_recording_with_any_stretch_overwritten_keeps_all_before_it(tmp_path_factory, data):
    [whole] = stored.files_of("lidar_onpolicy").values()
    content = bytearray(whole)
    start = data.draw(st.integers(len(whole) // 100, len(whole) - 1))
    stretch = data.draw(st.binary(max_size=200))
    content[start : start + data.draw(st.integers(0, 5000))] = bytes([whole[start] ^ 1]) + stretch
    damaged = read_bytes(tmp_path_factory, content)
    before = read_bytes(tmp_path_factory, whole[:start])
    assert all("damaged" in gap.reason for gap in damaged.gaps)
    damaged.gaps.clear()
    assert damaged == before and diagnose(damaged) == diagnose(before)


@pytest.mark.parametrize("parents", [[2, 1], [1], [None, *range(1, 100)]])
def test_a_holder_tree_with_a_cycle_or_too_deep_counts_as_damage(tmp_path_factory, parents):
    nodes = [events.HolderNode(key, parent, "", "list") for key, parent in enumerate(parents, 1)]
    snapshot = events.Snapshot(1, 5.0, 0.0, nodes, {}, events.Garbage(), True)
    recording = read_bytes(tmp_path_factory, WHOLE + frames.encode(snapshot))
    assert recording.readings == READINGS and not recording.snapshots
    assert "damaged" in recording.gaps[0].reason


@pytest.mark.parametrize("time", [math.nan, math.inf, 1e300, -1e300])
def test_an_impossible_time_counts_as_damage(tmp_path_factory, time):
    for event in (replace(READINGS[0], time=time), events.End(time, 0), events.Pauses(1, time)):
        recording = read_bytes(tmp_path_factory, WHOLE + frames.encode(event))
        assert recording.readings == READINGS
        assert any("damaged" in note for note in diagnose(recording).notes)


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with open(tmp_path / "host.stanch", "wb") as file:
        file.write(WHOLE)
        file.truncate(3 << 30)
    with pytest.raises(StanchError, match="over 2 GB"):
        read_parts(tmp_path)


def test_a_day_of_readings_is_thinned_but_the_last_minute_is_whole(tmp_path):
    path = tmp_path / "host.stanch"
    path.touch()
    writer = Writer(path, START, pytest.fail)
    for second in range(86_400):
        writer.add(reading(float(second)))
    assert writer.finish(None)
    times = [kept.time for kept in read_parts(tmp_path)[0].readings]
    assert times == [kept.time for kept in writer.recording.readings]
    assert len(times) < 2000
    assert times[0] == 0
    assert times[-60:] == list(range(86_340, 86_400))
    assert sum(time < 43_200 for time in times) > 50


def test_a_disk_that_does_not_answer_holds_up_no_reading(tmp_path):
    path, draft = tmp_path / "host.stanch", tmp_path / "host.stanch-new"
    path.touch()
    os.mkfifo(draft)  # Opening a FIFO blocks until it has a reader.
    writer = Writer(path, START, pytest.fail)
    for second in range(700):
        writer.add(reading(float(second)))
    draft.read_bytes()
    assert writer.finish(None) and read_parts(tmp_path)[0].last_read == 699


@pytest.mark.parametrize("is_damaged", [True, False])
def test_a_recording_beyond_the_memory_allowed_gets_an_answer_or_one_line(workspace, is_damaged):
    with open(workspace.folder / "host.stanch", "wb") as file:
        file.write(WHOLE)
        if is_damaged:
            file.truncate(1900 << 20)
        else:
            usage = events.Usage(1, 1, sites=dict.fromkeys(range(1000, 60_000), (1, 1)))
            file.write(frames.encode(replace(reading(30), processes={1: usage})) * 200)
    done = workspace.plain("sh", "-c", f"ulimit -v 600000 && exec {workspace.command} report .")
    if is_damaged:
        assert done.returncode == 0 and "is damaged at byte" in done.stdout
    else:
        [line] = done.stderr.splitlines()
        assert done.returncode == 2 and "does not fit in the memory allowed" in line


def test_a_full_disk_is_reported_and_spares_the_job(workspace):
    def allow_little():
        resource.setrlimit(resource.RLIMIT_FSIZE, (600, 600))

    done = workspace.run(
        sys.executable, "-c", "import time; time.sleep(8)", preexec_fn=allow_little
    )
    assert done.returncode == 0
    assert "The recording on disk stops early" in done.stderr
    assert workspace.report()["verdict"] == "undecided"


def test_a_recording_holds_no_arguments_or_environment(workspace):
    workspace.env["TOKEN"] = "hunter2"
    run = workspace.start(sys.executable, "-c", "input()", "--password=hunter2")
    workspace.recording_when(lambda recording: recording.readings)
    run.communicate("\n")
    [file] = (workspace.folder / "rec").iterdir()
    assert read_parts(file)[0].readings
    assert b"hunter2" not in file.read_bytes()


def test_a_part_that_cannot_be_read_is_noted_and_the_rest_is_kept(tmp_path):
    (tmp_path / "a.stanch").write_bytes(WHOLE)
    (tmp_path / "b.stanch").write_bytes(b"")
    [part] = read_parts(tmp_path)
    assert "b.stanch holds nothing yet" in part.gaps[-1].reason


def test_a_recording_that_the_job_deletes_is_reported_as_lost(workspace):
    done = workspace.run("sh", "-c", "sleep 3; rm -r rec")
    assert done.returncode == 0
    assert "The recording on disk stops early" in done.stderr
    assert "to see this again" not in done.stderr
