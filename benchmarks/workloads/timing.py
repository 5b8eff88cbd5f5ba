"""What a workload reports of its loop."""

import resource
import time


def _clocks():
    faults = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    return {"cpu_s": time.process_time(), "wall_s": time.perf_counter(), "faults": faults}


class Timing:
    def __init__(self):
        self._start = _clocks()

    def result(self, steps):
        spent = {name: round(value - self._start[name], 4) for name, value in _clocks().items()}
        return {"steps": steps, **spent}
