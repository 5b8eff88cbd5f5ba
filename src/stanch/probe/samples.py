"""The sampler's table as the copy sees it. The doctor sends the layout of sampler/tables.h."""

from __future__ import annotations

from typing import Any, Iterable


class Sample:
    def __init__(
        self, word: int, fields: dict[str, int], kinds: dict[str, int], touched: float
    ) -> None:
        """`word` is the index in `Samples.words` of the sample's address, which a free clears."""
        self.word = word
        self.address = fields["address"]
        self.size = fields["size"]
        self.stack = fields["stack"]
        self.born: float | None = fields["born_ms"] / 1000
        self.library = fields["library"]
        self.is_small = fields["kind"] == kinds["KIND_OBJECT"]
        self.is_mapping = fields["kind"] == kinds["KIND_MMAP"]
        self.device = ""
        self.weight = int(fields["weight"] * min(1.0, touched))
        self.untouched = fields["weight"] - self.weight
        self.claimed = False
        self.orphan_node: int | None = None  # This claim is weak: a release overrules it.


class Samples:
    def __init__(
        self, given: dict[str, Any], layout: dict[str, Any], resident: dict[int, int]
    ) -> None:
        """`resident` has, by address, how many bytes of each large block were ever written."""
        # words[address // 8 - 1] is the word at that address.
        self.words: Any = given["memory"].cast("Q")
        self.live: list[Sample] = []
        self.devices: dict[int, str] = {}  # The keys are stacks.
        self._text = given["memory"][given["text_address"] - 8 :]
        self._frames = given["memory"][given["frames_address"] - 8 :]
        self._memory, self._layout = given["memory"], layout
        self._parts: list[tuple[Sample, Any]] = []  # Each has a weak reference to its owner.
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
                self.live.append(Sample(start + address_at, fields, constants, touched))
                if fields["kind"] == constants["KIND_DEVICE"]:
                    sample = self.live[-1]
                    sample.device = self.devices[sample.stack] = self.library_of(sample)

    def take_freed(self) -> list[Sample]:
        """Return the samples that were freed since the last call."""
        words = self.words
        freed = [sample for sample in self.live if not words[sample.word]]
        if freed:
            self.live = [sample for sample in self.live if words[sample.word]]
        gone = [part for part, alive in self._parts if alive() is None]
        if gone:
            self._parts = [pair for pair in self._parts if pair[1]() is not None]
        return freed + gone

    def _text_at(self, offset: int, most: int) -> str:
        return (
            bytes(self._text[offset : offset + most]).partition(b"\0")[0].decode(errors="replace")
        )

    def library_of(self, sample: Sample) -> str:
        return self._text_at(sample.library, 256)

    def lines_of(self, sample: Sample) -> list[tuple[str, int]]:
        """Return the file and the line of each frame, innermost first."""
        layout, found = self._layout, []
        offset, size = layout["sample_fields"]["frames"]
        start = 8 * sample.word - layout["sample_fields"]["address"][0] + offset
        for index in filter(None, self._memory[start : start + size].cast("H")):
            frame = self._frames[index * layout["frame_size"] :][: layout["frame_size"]].cast("I")
            file, line = (frame[layout["frame_fields"][name] // 4] for name in ("file", "line"))
            found.append((self._text_at(file, 4096), line))
        return found

    def split(self, whole: Sample, weight: int, alive: Any) -> Sample:
        """Take a part off a region's sample. The part counts as freed once `alive()` is None."""
        part = object.__new__(Sample)
        vars(part).update(vars(whole), weight=weight, untouched=0, claimed=True)
        whole.weight -= weight
        self._parts.append((part, alive))
        return part

    def counted(self, device: str, size: int, key: int) -> Sample:
        """Make a sample for a block that the sampler cannot see, with one stack for each device."""
        block = object.__new__(Sample)
        vars(block).update(address=key, size=size, weight=size, untouched=0, born=None)
        vars(block).update(stack=abs(hash(device)), device=device, claimed=True, orphan_node=None)
        self.devices[block.stack] = device
        return block

    def unclaimed(self) -> list[Sample]:
        return [sample for sample in self.live if not sample.claimed]

    @staticmethod
    def by_stack(samples: Iterable[Sample]) -> dict[int, int]:
        totals: dict[int, int] = {}
        for sample in samples:
            totals[sample.stack] = totals.get(sample.stack, 0) + sample.weight
        return totals
