"""Readies a process to be copied: tells it what a copy may inherit, and what it need not."""

from stanch.collect.sampler.address_space import AddressSpace, copies_pinned_pages
from stanch.collect.sampler.layout import CONSTANTS
from stanch.collect.snapshot.plain_data import Survey
from stanch.collect.snapshot.room import Bound, Room
from stanch.collect.system.host import LOCAL, Host
from stanch.collect.watched import WatchedProcess
from stanch.units import KB, MB

_WORTH_A_SURVEY = 64 * MB
_LARGEST_OBJECT = 4 * KB
_BLOCK = CONSTANTS["ALWAYS_SAMPLED"]


class PinnedError(Exception):
    pass


class Preparation:
    """The steps before a clone. Call `advance` until it returns True, or raises OSError because the
    process is gone."""

    def __init__(self, host: Host, watched: WatchedProcess, room: Room) -> None:
        assert watched.sampled is not None
        self.bound: Bound | None = None  # The copy is held to this bound.
        self.survey: Survey | None = None
        self.to_inherit = 0  # bytes, roughly
        self.is_of_objects = False  # whether most of the process is small objects
        self._host, self._watched, self._room = host, watched, room
        self._tables, self._residency = watched.sampled.tables, watched.sampled.residency
        self._space: AddressSpace | None = None
        self._number = self._joining_at = 0
        self._has_joined_more = False

    @property
    def is_at_work(self) -> bool:
        """Return whether work is under way, as opposed to waiting for a silent job."""
        return self._has_joined_more or (self.survey is not None and self.bound is None)

    def _tightest(self, space: AddressSpace) -> Bound:
        """Return the tightest bound. No guard can act on a remote host, or on pinned pages, which
        are copied at once."""
        may_be_pinned = bool(space.has_driver or self._watched.pinned_bytes)
        if may_be_pinned and not copies_pinned_pages(self._host):
            raise PinnedError
        return self._room.tightest(is_guarded=self._host is LOCAL and not may_be_pinned)

    def advance(self) -> bool:
        header, pid = self._tables.header(), self._watched.process.pid
        in_blocks, zeros = self._residency.within(_BLOCK)
        self._has_joined_more = header.joining_at != self._joining_at
        self._joining_at = header.joining_at
        if self._space is None and not header.joining_at:
            self._space = AddressSpace(self._host, pid)
            enough = min(_WORTH_A_SURVEY, self._tightest(self._space).most_inherited)
            may_survey = self._space.most_left_out and self._host is LOCAL
            if may_survey and self._watched.anonymous - in_blocks > enough:
                self._number = self._tables.begin_survey()
        if self._space is None or (self._number and header.survey_begun != self._number):
            self._tables.request_check()
            return False
        if self._number and self.survey is None:
            samples = self._tables.samples(header)
            is_block = (samples["kind"] == CONSTANTS["KIND_MALLOC"]) & (samples["size"] >= _BLOCK)
            in_objects = samples["weight"][samples["size"] <= _LARGEST_OBJECT].sum()
            self.is_of_objects = bool(in_objects > self._watched.anonymous / 2)
            self.survey = Survey(pid, self._space, samples[is_block][["address", "size"]].tolist())
            self.survey.start()
        if self.survey and self.survey.is_alive():
            return False
        self.bound = self._tightest(self._space)
        # The sampler counts the kernel's zero page as memory that it has left out.
        most = max(1, self.bound.most_inherited - zeros)
        plain = self.survey.found if self.survey else []
        self.to_inherit = self._watched.anonymous - in_blocks - sum(s.end - s.start for s in plain)
        self._tables.prepare_copy(self._space, plain, most)
        return True

    def close(self) -> None:
        if self.survey:
            self.survey.is_wanted = False
