"""Diagnoses stored recordings of real jobs. `make replay` runs this file alone."""

import io
import struct
from typing import get_args

import lengths
import msgspec
import numpy as np
import pytest
import stored
from answers import mistakes

from stanch.diagnose.causes.words import CauseName
from stanch.diagnose.machines import diagnose_job
from stanch.diagnose.measure import groups
from stanch.recording import frames
from stanch.report.alarms import alarms_in
from stanch.units import MB, parse_duration

ANSWERS = {name: stored.answer_of(name) for name in stored.names()}
CUTS = 16
LONGEST_UNTHINNED = 600


each_recording = pytest.mark.parametrize("name", ANSWERS)


def expect_no(fault, name, check):
    """Assert no fault, or exactly the known one, so that a cured fault is noticed too."""
    known = ANSWERS[name].falls_short.get(check)
    assert fault == (known.fault if known else "")
    if known:
        pytest.xfail(known.why)


def fault_in(diagnosis, wrong):
    return f"says {diagnosis.verdict}; wrong: {', '.join(wrong)}" if wrong else ""


@each_recording
def test_the_answer_is_right(name):
    diagnosis = diagnose_job(stored.parts_of(name))
    expect_no(fault_in(diagnosis, mistakes(ANSWERS[name], diagnosis)), name, "answer")


@each_recording
def test_the_report_is_the_stored_one(name):
    report = stored.rendered(diagnose_job(stored.parts_of(name)))
    expected = stored.report_file(name).read_text(encoding="utf-8")
    assert report == expected, "if the change is meant, run: make replay-accept"


def alarms_of(parts):
    return {alarm.key: alarm.kind for alarm in alarms_in(diagnose_job(parts), False, False)}


def first_bad_alarm(answer, parts):
    true = {"leak"} if "leak" in answer.verdicts or answer.is_cured else set()
    true |= {"too_large"} if answer.fits is False else set()
    may_end = answer.is_cured or any(part.restarts for part in parts)
    moments = np.linspace(0, min(map(lengths.seconds_at_work, parts)), CUTS + 1)[1:]
    cuts = [(f"{t:.0f} s", [lengths.as_it_stood(part, t) for part in parts]) for t in moments]
    raised = {}
    for when, cut in [*cuts, ("the end", parts)]:
        alarms = alarms_of(cut)
        if false := [key for key, kind in alarms.items() if kind not in true]:
            return f"false at {when}: {false}"
        if withdrawn := [key for key in raised if key not in alarms and not may_end]:
            return f"withdrawn at {when}: {withdrawn}"
        raised = alarms
    return ""


@each_recording
def test_no_live_alarm_is_false_or_withdrawn(name):
    expect_no(first_bad_alarm(ANSWERS[name], stored.parts_of(name)), name, "alarms")


@each_recording
@pytest.mark.parametrize("length", ["45 s", "3 min", "1 h"])
def test_the_verdict_holds_at_another_length(name, length):
    parts = stored.parts_of(name)
    if lengths.seconds_at_work(parts[0]) > LONGEST_UNTHINNED:
        pytest.skip("a long recording no longer has its early snapshots")
    diagnosis = diagnose_job(lengths.at_length(parts, parse_duration(length)))
    wrong = [m for m in mistakes(ANSWERS[name], diagnosis) if m in ("verdicts", "causes")]
    expect_no(fault_in(diagnosis, wrong), name, length)


@pytest.mark.parametrize("name", ["unread_guard", "rising_limit"])
def test_a_doubtful_limit_that_is_met_after_an_hour_gets_the_same_doubt(name):
    [part] = lengths.at_length(stored.parts_of(name), 600)
    [finding] = diagnose_job([lengths.after_idling(part, 3600)]).findings
    assert finding.verdict == "undecided" and finding.why.startswith("The test at")


def bodies_in(content):
    """Yield each frame's body, parsed by docs/recording-format.md and not by the tested code."""
    offset = 12
    while offset < len(content):
        [size] = struct.unpack_from("<I", content, offset)
        yield content[offset + 8 : offset + 8 + size]
        offset += 8 + size


def is_within(old, new):
    if old == new:
        return True
    if isinstance(old, list):
        return len(old) == len(new) and all(map(is_within, old, new))
    if not isinstance(old, dict):
        return False
    # A field that has its default is not written.
    return all(is_within(part, new[key]) if key in new else not part for key, part in old.items())


@each_recording
def test_it_opens_whole(name):
    """Every event, and every field of it, is still understood."""
    for content in stored.files_of(name).values():
        for body, event in zip(bodies_in(content), frames.decode(io.BytesIO(content)), strict=True):
            again = msgspec.msgpack.encode(event)
            assert body == again or is_within(*map(msgspec.msgpack.decode, (body, again)))


def test_an_alarm_of_the_first_release_gets_its_kind():
    kinds = {
        name: {alarm.kind for alarm in diagnose_job(stored.parts_of(name)).alarms}
        for name in ("lidar_onpolicy", "sb3_replay_too_large", "watched_from_outside")
    }
    assert list(kinds.values()) == [{"leak"}, {"too_large"}, {"growing"}]


def test_the_set_has_every_format_and_every_cause_and_stays_small():
    files = [content for name in ANSWERS for content in stored.files_of(name).values()]
    formats = {frames.HEADER.unpack_from(content)[1] for content in files}
    assert formats == set(range(1, frames.FORMAT_VERSION + 1))
    assert {cause for a in ANSWERS.values() for cause in a.causes} == set(get_args(CauseName))
    assert sum(path.stat().st_size for path in stored.HOME.rglob("*.*")) < 15 * MB


@pytest.mark.parametrize("rule", groups.RULES, ids=lambda rule: rule.__name__)
def test_some_report_changes_without_each_rule_that_joins_parts(rule, monkeypatch):
    """If nothing changed, the replay set would not notice when that rule breaks."""
    monkeypatch.setattr(groups, "RULES", [other for other in groups.RULES if other is not rule])

    def notices(name):
        expected = stored.report_file(name).read_text(encoding="utf-8")
        return stored.rendered(diagnose_job(stored.parts_of(name))) != expected

    assert any(notices(name) for name, answer in ANSWERS.items() if "leak" in answer.verdicts)


def test_the_first_alarm_on_kept_graphs_names_their_holder_and_all_that_is_known():
    """Most of the graphs have no owner yet, since no release has proved them."""
    parts = stored.parts_of("lightning_fit-hooks")
    cuts = ([lengths.as_it_stood(part, seconds) for part in parts] for seconds in range(30, 38))
    [leak] = next(d.findings for d in map(diagnose_job, cuts) if d.verdict == "leak")
    assert leak.holder.endswith(".scores")
    assert leak.bytes_per_second * 60 / MB == pytest.approx(160, rel=0.2)
