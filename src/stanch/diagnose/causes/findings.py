"""Turns a ruling into a finding: its figures as they were judged, and the words of its cause."""

from stanch.diagnose.catalogue import known_about
from stanch.diagnose.causes import compiled, held, resources, unheld
from stanch.diagnose.causes.lines import Lines
from stanch.diagnose.causes.words import Words
from stanch.diagnose.fit.step_rate import by_step
from stanch.diagnose.judge.ceilings import held_by
from stanch.diagnose.judge.table import Ruling
from stanch.diagnose.measure.before_attach import bytes_before_attach
from stanch.diagnose.measure.growth import Growth
from stanch.diagnose.measure.holders import Holder
from stanch.diagnose.measure.natives import heaviest_stack, traced_run_of
from stanch.diagnose.measure.timeline import Timeline
from stanch.diagnose.measure.totals import Measured
from stanch.diagnose.model import Finding, ProcessName
from stanch.diagnose.thresholds import reporting
from stanch.diagnose.thresholds.growth import TELLING_SHARE, WEIGHING_ERROR
from stanch.recording.events import SharedMemory
from stanch.units import format_duration, format_part, format_rate, format_size


def _of_leak(ruling: Ruling, process: Measured, shared: SharedMemory, lines: Lines) -> Words:
    growth, holder = ruling.growth, ruling.growth.holder
    if growth.count:
        return resources.of_count(growth, ruling.life, int(growth.count.values[-1]), lines)
    match growth.kind:
        case "held" if holder:
            return held.of_holder(growth, holder, lines)
        case "compiled" if growth.tally:
            return compiled.of_compiled(growth, growth.tally, lines)
        case "tied":
            return unheld.of_tied(growth)
        case "garbage":
            return unheld.of_garbage(growth)
        case "orphans":
            return unheld.of_orphans(growth, lines)
        case "size":
            return unheld.of_free_heap(growth, process.lengthening(), lines)
        case "segments":
            return resources.of_segments(growth, shared, lines)
        case "store" if holder and shared.store:
            return resources.of_object_refs(growth, holder, shared.store, lines)
        case "copies":
            return resources.of_copies(growth, lines)
    return unheld.of_native(growth, process.comparison.trees if process.comparison else [], lines)


def _words(ruling: Ruling, process: Measured, shared: SharedMemory, lines: Lines) -> Words:
    if ruling.verdict == "leak":
        return _of_leak(ruling, process, shared, lines)
    limit, growth = ruling.limit, ruling.growth
    is_pages = growth.kind == "segments" and not growth.holder
    return Words(
        "buffer_filling" if ruling.verdict == "bounded" else "unknown",
        limit.why,
        limit.advice,
        lines=lines.stack(shared.site, "allocates") if is_pages else None,
        holder=limit.holder,
        holder_detail=limit.detail,
    )


def _proof_by_release(holder: Holder) -> str | None:
    freed, share = holder.freed, holder.tree.share_released.get(holder.node.key, 1)
    # A release that frees little of a holder shows that something else holds it too.
    if not freed or freed < TELLING_SHARE * share * holder.last.size_in_samples:
        return None
    amount = format_part(freed, holder.last.size_in_samples)
    when = format_duration(holder.last.time)
    amount += (
        " that it had gained since stanch came" if holder.tree.is_weighed else " that it held then"
    )
    if holder.node.key in holder.tree.counted:
        return f"In a snapshot at {when}, nothing else referred to {amount}."
    released = "it" if share == 1 else f"{share:.0%} of it"
    return f"Releasing {released} in a snapshot at {when} freed {amount}."


def _of_its_life(ruling: Ruling) -> list[str]:
    life, span = ruling.life, format_duration(ruling.life.seconds)
    told = [f"It grew for {span}." if life.has_stopped else f"It grew throughout the last {span}."]
    if life.cycle_seconds:
        size, gap = ruling.growth.rate * life.cycle_seconds, format_duration(life.cycle_seconds)
        told = [f"It has gained about {format_size(size)} at a time, every {gap}, for {span}."]
    if ruling.is_paused:
        when = format_duration(life.end)
        told.append(f"It has paused since {when}, as its line has, and all of it is still held.")
    return told


def _evidence(ruling: Ruling, held_bytes: int) -> list[str]:
    growth, holder, evidence = ruling.growth, ruling.growth.holder, []
    older = bytes_before_attach(growth)
    if older.size >= reporting.SMALLEST_SHARE * held_bytes > 0 and ruling.limit.held is None:
        whole, old = format_size(held_bytes), format_size(older.size)
        evidence.append(
            f"It holds {whole}, of which {old} is from before stanch came."
            if older.is_weighed
            else f"At this pace it has taken about {whole}, {old} of that before stanch came."
        )
    evidence += _of_its_life(ruling)
    if holder and holder.is_container:
        before, after = holder.states[0].length, holder.last.length
        span, when = format_duration(holder.seconds), format_duration(holder.last.time)
        evidence.append(
            f"Its length went from {before:,.0f} to {after:,.0f} in the {span} up to {when}."
        )
        if holder.heaviest_path.removesuffix("[*]") != holder.path and not holder.node.chain:
            evidence.append(f"Most of its bytes are in {holder.heaviest_path}.")
    return evidence + [
        f"{format_rate(rate)} of it is {where}." for rate, where in ruling.side_effects if where
    ]


def _add_closer_look(finding: Finding, growth: Growth) -> None:
    stacks = growth.series.recording.native_stacks
    finding.native_stack = heaviest_stack(growth)
    for site in (site for site in growth.gains() if site in stacks):
        finding.packages = finding.packages | stacks[site].versions
    if traced_run := traced_run_of(growth):
        finding.bytes_per_call = traced_run.bytes_a_call or None
        finding.packages = finding.packages | traced_run.versions


def _add_known(finding: Finding, growth: Growth, orphan_type: str, lines: Lines) -> None:
    releases, gains = growth.series.recording.releases, growth.gains()
    finding.releases = {at.file: releases[at.file] for at in finding.lines if releases.get(at.file)}
    for snapshot in growth.series.snapshots[-1:]:
        path = growth.holder.heaviest_path if growth.holder else ""
        least = WEIGHING_ERROR * gains.total()
        libraries = [site.library for site in growth.sites if gains[site.id] >= least]
        source = [lines.text(line) for line in finding.lines]
        finding.known = known_about(
            finding, snapshot.versions, path, source, libraries, orphan_type
        )


def finding_from(ruling: Ruling, process: Measured, timeline: Timeline) -> Finding:
    growth, limit, info = ruling.growth, ruling.limit, process.series.process
    shared, lines = timeline.readings[-1].shared, Lines(timeline.recording)
    words, holder, host = _words(ruling, process, shared, lines), growth.holder, lines.host
    held_bytes = int(held_by(growth) if limit.held is None else limit.held)
    # A leak in Ray's store takes no more memory once that is full.
    full = shared.store.capacity if growth.kind == "store" and shared.store else limit.size
    slowest, fastest = (ruling.rate * rate / ruling.life.rate for rate in ruling.life.spread)
    finding = Finding(
        verdict=ruling.verdict,
        cause=words.cause,
        process=ProcessName(info.pid, info.name, info.main, host, info.rank),
        process_count=sum(s.process.forked for s in timeline.processes)
        if growth.kind == "copies"
        else 1,
        hosts=[host],
        ranks=[] if info.rank is None else [info.rank],
        bytes_per_second=ruling.rate,
        rate_range=(slowest, fastest),
        is_paused=ruling.is_paused,
        is_intended=limit.is_intended,
        lines=lines.of(growth) if words.lines is None else words.lines,
        holder=words.holder or (holder.path if holder else None),
        holder_detail=words.holder_detail or (holder.detail if holder else None),
        held_bytes=held_bytes,
        bound_bytes=None if limit.size is None else int(limit.size),
        seconds_until_full=max(0, full - held_bytes) / ruling.rate
        if full and ruling.rate
        else None,
        capacity=limit.capacity,
        narrower=limit.narrower,
        exhausts=words.exhausts,
        why=words.why,
        proof=words.proof or (_proof_by_release(holder) if holder and not growth.total else None),
        evidence=[*words.evidence, *_evidence(ruling, held_bytes)],
        advice=words.advice,
    )
    finding.bytes_per_step, finding.step_counter = by_step(
        ruling.rate, ruling.life, process.series.snapshots
    )
    if finding.verdict != "bounded":
        _add_closer_look(finding, growth)
    _add_known(finding, growth, words.orphan_type, lines)
    return finding
