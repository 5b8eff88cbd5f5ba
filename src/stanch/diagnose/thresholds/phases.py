"""Sets how start-up, shutdown, and parts of a job that start and end apart are handled."""

from stanch.diagnose.thresholds.trends import FLOOR, TrendCriteria
from stanch.units import KB, MB

# Imports that take this much within IMPORT_BURST_SECONDS are under way. A lazy import takes less.
IMPORT_BURST = 1 * MB
# This is long enough to bridge the pause while a native library loads.
IMPORT_BURST_SECONDS = 2
# A job is not called healthy on less than this much time after its imports.
LEAST_SECONDS_AFTER_IMPORTS = 5
# A device's series has no noise, so growth shows sooner there than a leak can be named.
LEAST_SECONDS_ON_A_DEVICE = 10
# After this long, a job that keeps importing gets a verdict all the same.
LONGEST_WAIT_FOR_IMPORTS = 3 * TrendCriteria.seconds
# Only a process that started in this share of the run can delay a verdict, as workers come and go.
EARLY_START_IN_AGES = 0.5

# The one-off bursts of a slow start-up add up to a slope, so a site that has stood still for this
# long is left out.
SHORTEST_STANDSTILL = 12
# A site must also be still for this share of the process's life, as a leak may come once an epoch.
STANDSTILL_IN_AGES = 1 / 3
# A smaller site may only be waiting for its next sample.
SMALLEST_BURST = 256 * KB
# A site smaller than this many standard errors may be waiting for its next sample too.
SMALLEST_BURST_IN_ERRORS = 3
# A site that moves by more than this share of its size is still at work.
STILL_SHARE = 0.02
# A site that moves faster than this is still at work, however large it is.
STILL_RATE = FLOOR / 4
# A site is live if any of this many last readings has it, since one may catch it empty.
READINGS_OF_A_LIVE_SITE = 3

# Memory that is freed at exit would hide a leak, so up to this many last seconds are dropped.
LONGEST_SHUTDOWN = 15
# A job that takes longer than this to obey a signal has more to drop than its last dip.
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
# A leak counts as freed only if this share of it went and stayed away, as a saw-tooth comes back.
RELEASED_SHARE = 0.5
# Freeing millions of objects takes a while, so readings may stay high this long after the peak.
RELEASE_SECONDS = 5
# Each attempt of --restart that is looked back at costs a whole diagnosis.
ATTEMPTS_LOOKED_AT = 3

# Parts of a recording that end further apart than this did not hold their memory together.
SAME_MOMENT_SECONDS = 30
# A Ray node that was seen for less could only say `undecided`, and would spoil the job's verdict.
BRIEF_SECONDS = TrendCriteria.seconds + 5

# Growth that lasts this long within one cell is that cell's doing. A load is mostly over sooner.
WITHIN_A_CELL = TrendCriteria(seconds=20)
# A kernel's size is excused as soon as it could spoil a steady verdict.
OF_A_KERNEL = TrendCriteria(seconds=10, slices=3, rise=2 * MB)
# A stack of this many frames may have been cut, so its last frame may not be its thread's first.
DEEPEST_STACK = 8
# An idle kernel drifts, so its cell was over when it first came this near to its highest.
NEAR_THE_TOP = 0.98
