"""The diagnosis in a few plain lines, for a log or a pod's status.

It is needed when memory is nearly gone, so this module imports no layout library.
"""

from collections.abc import Iterator

from stanch.diagnose.model import Diagnosis
from stanch.report import extremes, sentences
from stanch.report.sections import sections_of

_MOST_SECTIONS, _MOST_HOLDERS = 2, 3
_EVIDENCE_WORTH_A_LINE = ("why", "rest", "proof")


def brief(diagnosis: Diagnosis) -> Iterator[str]:
    # Leave out a verdict of steady, which does not matter when memory is nearly gone.
    sections = [section for section in sections_of(diagnosis) if section.tone != "steady"]
    for section in sections[:_MOST_SECTIONS]:
        yield f"  {section.word}  {section.headline}"
        for line in section.lines:
            yield f"    where   {sentences.place(line)}   {line.text}   ({extremes.part_of(line)})"
        for row in section.rows:
            if not row.is_evidence or row.title in _EVIDENCE_WORTH_A_LINE:
                yield f"    {row.title:8}{row.text}"
    if diagnosis.death or diagnosis.verdict == "leak":
        return
    if diagnosis.holders:
        yield f"  Held by: {extremes.listed(diagnosis.holders[:_MOST_HOLDERS])}."
    if diagnosis.peak:
        yield f"  {extremes.peak(diagnosis.peak, len(diagnosis.machines) > 1)}"
