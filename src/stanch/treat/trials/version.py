"""The job's code as one run sees it."""

import os
from dataclasses import dataclass, field

from stanch.treat.editing.patch import Edits, edited
from stanch.treat.editing.source import Sources
from stanch.treat.trials.iterations import CountedLine
from stanch.treat.trials.overlay import counting


@dataclass
class Version:
    sources: Sources
    anchors: list[CountedLine]  # CountedLine n adds to counter n.
    edits: list[Edits] = field(default_factory=list)

    def patched_texts(self, more: list[Edits]) -> dict[str, bytes]:
        """Return, by real path, the text of each file that differs from what is on disk."""
        files = edited([*more, *self.edits])
        return self.sources.replaced | {os.path.realpath(f.path): text for f, text in files.items()}

    def counted(self) -> dict[str, bytes]:
        counters = enumerate(self.anchors)
        return self.patched_texts(
            [Edits(a.source).before(a.statement, counting(n)) for n, a in counters]
        )
