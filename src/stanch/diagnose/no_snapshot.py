"""Words the notes and the advice for a process that could not have a snapshot."""

from collections import Counter
from collections.abc import Iterator

from stanch.diagnose.composition import by_line
from stanch.diagnose.model import Finding
from stanch.recording.events import Inventory, Note, Place
from stanch.recording.recording import Recording
from stanch.units import format_duration


def _standing(recording: Recording) -> Iterator[tuple[Note, Inventory | None]]:
    """Yield each note that still holds, with the last inventory of its process.

    A later snapshot cancels a note, and a later note on the same process replaces it.
    """
    latest = {note.process or note.text: note for note in recording.notes}
    for note in latest.values():
        taken = recording.inventories.get(note.process or 0)
        last = taken[-1] if taken else None
        if (last.time if last else 0) <= note.time:
            yield note, last


def told_notes(recording: Recording) -> Iterator[str]:
    for note, last in _standing(recording):
        used = "" if last is None else f"The last one, at {format_duration(last.time)}, is used."
        yield " ".join(filter(None, (note.text, used, note.remedy)))


def _name_holder(recording: Recording, inventory: Inventory, finding: Finding) -> None:
    """Name what held most of a line's bytes in one snapshot, which cannot show that it grows."""
    line = next((line for line in finding.lines if line.role == "allocates"), None)
    if line is None:
        return
    place = Place(line.file, line.line, line.function)
    sizes: Counter[str | None] = Counter()
    sizes[None] = by_line(recording, Counter(inventory.unowned))[place]
    for held in inventory.held:
        sizes[held.path] += by_line(recording, Counter(held.sites))[place]
    [(path, size)] = sizes.most_common(1)
    if path and size > sizes.total() / 2:
        finding.holder = path
        finding.why = (
            f"What this line allocates keeps growing. At {format_duration(inventory.time)}, most "
            f"of it was held by {path}, which may be leaking or still filling."
        )


def advise_on_room(recording: Recording, findings: list[Finding]) -> None:
    """Advise making room for a snapshot, since running longer decides nothing without one."""
    for note, last in _standing(recording):
        process = recording.processes.get(note.process or 0)
        if not (process and note.remedy):
            continue
        for finding in findings:
            if finding.verdict == "undecided" and finding.process.pid == process.pid:
                finding.advice = f"It takes a snapshot to decide. {note.remedy}"
                if last and finding.cause == "unknown" and not finding.holder:
                    _name_holder(recording, last, finding)
