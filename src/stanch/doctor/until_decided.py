"""`--until-decided`: ends the job once its verdict has stood for long enough."""

from collections.abc import Callable

from stanch.collect.watched import WatchedProcess
from stanch.diagnose.diagnosis import Examination
from stanch.diagnose.model import GRAVEST_FIRST, Verdict
from stanch.recording.events import Reading

# A slow native leak can look steady for two minutes, and must not pass CI in that time.
_SECONDS_TO_STAND: dict[Verdict, float] = {"leak": 5, "bounded": 150, "steady": 150}


class UntilDecided:
    """The Treatment behind `--until-decided`. `verdicts` has each watched machine's latest."""

    def __init__(self, verdicts: dict[int, Verdict], end_job: Callable[[], None]) -> None:
        self._verdicts = verdicts
        self._end_job = end_job
        self._verdict: Verdict = "undecided"
        self._since = 0.0
        self._is_fresh = False

    def consider(self, examination: Examination) -> None:
        self._is_fresh = True

    def do_without_diagnosis(self) -> None:
        self._verdict = "undecided"

    def act(self, reading: Reading, processes: dict[int, WatchedProcess]) -> None:
        if not self._is_fresh:
            return
        self._is_fresh = False
        verdict = min(list(self._verdicts.values()), key=GRAVEST_FIRST.index)
        if verdict != self._verdict:
            self._verdict, self._since = verdict, reading.time
        if verdict != "undecided" and reading.time - self._since >= _SECONDS_TO_STAND[verdict]:
            self._end_job()
