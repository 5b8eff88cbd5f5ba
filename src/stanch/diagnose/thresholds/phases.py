"""Sets how start-up, shutdown, and parts of a job that start and end apart are handled."""

from stanch.diagnose.thresholds.growth import Demand
from stanch.units import MB

# Imports that take this much within IMPORT_BURST_SECONDS are under way. A lazy import takes less.
IMPORT_BURST = 1 * MB
# This is long enough to bridge the pause while a native library loads.
IMPORT_BURST_SECONDS = 2
# A job is not called healthy on less than this much time after its imports.
LEAST_SECONDS_AFTER_IMPORTS = 5
# A device's series has no noise, so growth shows sooner there than a leak can be named.
LEAST_SECONDS_ON_A_DEVICE = 10
# After this long, a job that keeps importing gets a verdict all the same.
LONGEST_WAIT_FOR_IMPORTS = 3 * Demand.seconds

# Memory that is freed at exit would hide a leak, so up to this many last seconds are dropped.
LONGEST_SHUTDOWN = 15
# Freeing millions of objects can take this long. A shutdown that is slower does more than that.
SLOW_SHUTDOWN = 5
# A job that runs on for longer than this after a signal did not obey it.
LONGEST_TOLD_SHUTDOWN = 120
# This many last seconds are always dropped, as locals are freed before the process's size falls.
ALWAYS_SHUTDOWN = 1
# A reading with less than this share of the late peak is on its way down.
WHOLE_SHARE = 0.95
# The late peak must last for this many readings, or a last checkpoint would be taken for it.
READINGS_OF_A_LEVEL = 3
# A leak that is freed when training returns stays the answer, if it grew for this share of the
# job. What goes sooner may be a stage of preparation.
LEAST_LIFE_OF_RELEASED_LEAK = 0.6
# Each attempt of --restart that is looked back at costs a whole diagnosis.
ATTEMPTS_LOOKED_AT = 3

# Parts of a recording that end further apart than this did not hold their memory together.
SAME_MOMENT_SECONDS = 30
# A Ray node that was seen for less could only say `undecided`, and would spoil the job's verdict.
BRIEF_SECONDS = Demand.seconds + 5

# Growth that lasts this long within one cell is that cell's doing. A load is mostly over sooner.
WITHIN_A_CELL = Demand(seconds=20)
# A stack of this many frames may have been cut, so its last frame may not be its thread's first.
DEEPEST_STACK = 8
