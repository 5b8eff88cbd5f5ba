"""Turns a cause's explanation into a finding, with what was measured of its growth."""

from stanch.diagnose.before_attach import bytes_before_attach
from stanch.diagnose.case import Case
from stanch.diagnose.catalogue import known_about
from stanch.diagnose.claims import Explanation
from stanch.diagnose.growth import Growth
from stanch.diagnose.holders import Holder
from stanch.diagnose.model import Finding
from stanch.diagnose.natives import heaviest_stack, traced_run_of
from stanch.diagnose.thresholds import reporting
from stanch.units import format_duration, format_part, format_size


def _detail(holder: Holder) -> str:
    node = holder.node
    if not holder.is_container:
        return node.type
    noun = f"chain of {node.type}," if node.chain else f"{node.type} of"
    return f"{noun} {holder.last.length:,.0f}"


def _proof_by_release(holder: Holder) -> str | None:
    freed, share = holder.freed, holder.tree.share_released.get(holder.node.key, 1)
    if not freed or freed < reporting.RELEASE_PROVES * share * holder.last.size_in_samples:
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


def _evidence(growth: Growth) -> list[str]:
    holder, trend, evidence = growth.holder, growth.trend, []
    if trend and (staircase := growth.staircase):
        size, gap = format_size(staircase.size), format_duration(staircase.seconds_apart)
        evidence.append(
            f"It has gained {size} at a time, every {gap}, {len(staircase.jumps)} times."
        )
    elif trend:
        evidence.append(f"It grew throughout the last {format_duration(trend.end - trend.start)}.")
    if holder and holder.is_container:
        before, after = holder.states[0].length, holder.last.length
        span, when = format_duration(holder.seconds), format_duration(holder.last.time)
        evidence.append(
            f"Its length went from {before:,.0f} to {after:,.0f} in the {span} up to {when}."
        )
        if holder.heaviest_path.removesuffix("[*]") != holder.path and not holder.node.chain:
            evidence.append(f"Most of its bytes are in {holder.heaviest_path}.")
    return evidence


def _libraries(case: Case, growth: Growth) -> list[str]:
    sites = case.lines.sites(growth.gains())
    least = reporting.SMALLEST_LIBRARY_SHARE * sum(gain for _, gain in sites)
    return [site.library for site, gain in sites if gain >= least]


def _add_closer_look(finding: Finding, case: Case, growth: Growth) -> None:
    recording = case.timeline.recording
    finding.native_stack = heaviest_stack(case, growth)
    for site in (site for site in growth.gains() if site in recording.native_stacks):
        finding.packages = finding.packages | recording.native_stacks[site].versions
    if traced_run := traced_run_of(case, growth):
        finding.bytes_per_call = traced_run.bytes_a_call or None
        finding.packages = finding.packages | traced_run.versions


def _add_measured(finding: Finding, case: Case, claim: Explanation, growth: Growth) -> None:
    if claim.bytes_per_second is None:
        finding.bytes_per_second = growth.rate
    if claim.held_bytes is None:
        older = bytes_before_attach(growth)
        finding.held_bytes = max(0, int(growth.values[-1] + older.size))
        if older.size >= reporting.OLD_SHARE_WORTH_TELLING * finding.held_bytes > 0:
            whole, old = format_size(finding.held_bytes), format_size(older.size)
            finding.evidence.append(
                f"It holds {whole}, of which {old} is from before stanch came."
                if older.is_weighed
                else f"At this pace it has taken about {whole}, {old} of that before stanch came."
            )
    if claim.lines is None:
        finding.lines = case.lines_of(growth)
    finding.evidence += _evidence(growth)
    if finding.verdict != "bounded":
        _add_closer_look(finding, case, growth)
    if holder := growth.holder:
        finding.holder = claim.holder or holder.path
        finding.holder_detail = claim.holder_detail or _detail(holder)
        if claim.release_is_proof:
            finding.proof = claim.proof or _proof_by_release(holder)


def finding_from(case: Case, claim: Explanation) -> Finding:
    name, growth = claim.process.name, claim.growth
    finding = Finding(
        verdict=claim.verdict,
        cause=claim.cause,
        process=name,
        process_count=claim.process_count,
        hosts=[name.host],
        ranks=[] if name.rank is None else [name.rank],
        bytes_per_second=0 if claim.bytes_per_second is None else claim.bytes_per_second,
        lines=list(claim.lines or ()),
        holder=claim.holder,
        holder_detail=claim.holder_detail,
        held_bytes=claim.held_bytes or 0,
        bound_bytes=claim.bound_bytes,
        seconds_until_full=claim.seconds_until_full,
        capacity=claim.capacity,
        narrower=claim.narrower,
        exhausts=claim.exhausts,
        why=claim.why,
        proof=claim.proof,
        evidence=list(claim.evidence),
        advice=claim.advice,
    )
    if growth:
        _add_measured(finding, case, claim, growth)
    releases = case.timeline.recording.releases
    finding.releases = {at.file: releases[at.file] for at in finding.lines if releases.get(at.file)}
    if snapshots := claim.process.series.snapshots:
        path = growth.holder.heaviest_path if growth and growth.holder else ""
        libraries = _libraries(case, growth) if growth else []
        versions = snapshots[-1].versions
        source = [case.lines.text(line) for line in finding.lines]
        finding.known = known_about(finding, versions, path, source, libraries, claim.orphan_type)
    return finding
