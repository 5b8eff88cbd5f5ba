"""The sampler's table as the copy sees it. The layout is that of sampler/board.h."""

from __future__ import annotations

from typing import Any, Iterable

_WORDS_A_SAMPLE = 8
_ADDRESS, _SIZE, _WEIGHT, _STACK, _BORN, _PACKED = range(6)
_KIND_OBJECT, _STACK_IMPORT = 2, 1


class Sample:
    def __init__(self, word: int, fields: list[int], resident: dict[int, int]) -> None:
        self.word = word
        self.address = fields[_ADDRESS]
        self.size = fields[_SIZE]
        self.stack = fields[_STACK]
        self.born = fields[_BORN] / 1000
        self.is_small = fields[_PACKED] >> 48 & 0xFF == _KIND_OBJECT
        touched = resident.get(self.address, fields[_SIZE]) / fields[_SIZE]
        self.weight = int(fields[_WEIGHT] * min(1.0, touched))
        self.untouched = fields[_WEIGHT] - self.weight
        self.claimed = False
        self.orphan_node: int | None = None  # a weak claim, which a release overrules


class Samples:
    def __init__(self, given: dict[str, Any], resident: dict[int, int]) -> None:
        # words[address // 8 - 1] is the word at that address.
        self.words: Any = given["memory"].cast("Q")
        self.live: list[Sample] = []
        first = given["samples_address"] // 8 - 1
        for slot in range(given["samples_used"]):
            word = first + slot * _WORDS_A_SAMPLE
            fields = self.words[word : word + _WORDS_A_SAMPLE].tolist()
            if fields[_ADDRESS] and not fields[_PACKED] >> 56 & _STACK_IMPORT:
                self.live.append(Sample(word, fields, resident))

    def take_freed(self) -> list[Sample]:
        """Return the samples that were freed since the last call."""
        words = self.words
        freed = [sample for sample in self.live if not words[sample.word]]
        if freed:
            self.live = [sample for sample in self.live if words[sample.word]]
        return freed

    def unclaimed(self) -> list[Sample]:
        return [sample for sample in self.live if not sample.claimed]

    @staticmethod
    def by_stack(samples: Iterable[Sample]) -> dict[int, int]:
        totals: dict[int, int] = {}
        for sample in samples:
            totals[sample.stack] = totals.get(sample.stack, 0) + sample.weight
        return totals
