"""The sampler's table as the copy sees it. The doctor sends the layout of sampler/tables.h."""

from __future__ import annotations

from typing import Any, Iterable


class Sample:
    def __init__(self, word: int, fields: dict[str, int], is_small: bool, touched: float) -> None:
        """`word` is where its address lies in `Samples.words`. A free clears that word."""
        self.word = word
        self.address = fields["address"]
        self.size = fields["size"]
        self.stack = fields["stack"]
        self.born = fields["born_ms"] / 1000
        self.is_small = is_small
        self.weight = int(fields["weight"] * min(1.0, touched))
        self.untouched = fields["weight"] - self.weight
        self.claimed = False
        self.orphan_node: int | None = None  # a weak claim, which a release overrules


class Samples:
    def __init__(
        self, given: dict[str, Any], layout: dict[str, Any], resident: dict[int, int]
    ) -> None:
        """`resident` has, by address, how many bytes of each large block were ever written."""
        # words[address // 8 - 1] is the word at that address.
        self.words: Any = given["memory"].cast("Q")
        self.live: list[Sample] = []
        constants, stride = layout["constants"], layout["sample_size"] // 8
        bits = [
            (name, offset // 8, offset % 8 * 8, 256**size - 1)
            for name, (offset, size) in layout["sample_fields"].items()
        ]
        first = given["samples_address"] // 8 - 1
        address_at = layout["sample_fields"]["address"][0] // 8
        for start in range(first, first + given["samples_used"] * stride, stride):
            if not self.words[start + address_at]:
                continue
            words = self.words[start : start + stride].tolist()
            fields = {name: words[at] >> shift & mask for name, at, shift, mask in bits}
            if not fields["flags"] & constants["STACK_IMPORT"]:
                touched = resident.get(fields["address"], fields["size"]) / fields["size"]
                is_small = fields["kind"] == constants["KIND_OBJECT"]
                self.live.append(Sample(start + address_at, fields, is_small, touched))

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
