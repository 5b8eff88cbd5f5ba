"""Sets the evidence needed for growth that no holder explains, which no release can prove."""

from stanch.diagnose.thresholds.trends import FLOOR
from stanch.units import MB

# Libraries fill caches smaller than this as they warm up.
CLEAR_RISE = 8 * MB
# Few libraries take this long to fill their caches.
LONG_SECONDS = 75
# After LONG_SECONDS, a slow leak need not wait for the whole of CLEAR_RISE.
CLEAR_RISE_IF_LONG = 4 * MB
# The last snapshot must lie this far into the trend, or it did not see this growth. Only its
# first LONG_SECONDS count, or a leak would be lost again as it lasts.
SNAPSHOT_INTO_TREND = 0.4
# The process must grow by this share of what its samples say, or they missed frees.
CONFIRMING_SHARE = 1 / 3
# No small object is larger, so this gives the fewest new objects that could explain a rate.
LARGEST_SMALL_OBJECT = 512

# With the collector on, small cycles pile up more slowly between full collections in any job.
GARBAGE_RATE = 10 * MB / 60
# With the collector on, the small cycles of any job stay under this size.
GARBAGE_SIZE = 64 * MB

# A dropped buffer makes free space jump once, so its rate is capped at this many times the slowest.
FREE_SPACE_IN_SLOWER_RATES = 2
# Free space must be this share of the unexplained growth, or something else is the cause.
FRAGMENTATION_SHARE = 0.5
# Holes that grow by less than this many times the findings' rate are charged to those findings.
HOLES_IN_FINDINGS = 3
# Holes under this share of a leak's rate are within its error, and not worth a sentence.
HOLES_WORTH_CHARGING = 0.05
# A process under this share of its largest size has given its holes back.
SIZE_STILL_HELD = 0.9
# The holes of workers with one leak grow within this factor of each other.
SIBLINGS_DIFFER = 2
# A heap gathers fewer holes than this as a job warms up.
FRAGMENTATION_RISE = 32 * MB
# A heap that is only warming up stops gathering holes sooner than this.
FRAGMENTATION_SECONDS = 300
# A trim that gives back under this share of the free space proves nothing, and would not heal.
TRIM_PROVES = 0.25

# Libraries' own buffers wander by this much, which must not spoil a steady verdict.
UNEXPLAINED_FLOOR = 4 * FLOOR
# A young heap of a real trainer gathers holes at up to this rate, and mostly stops.
SLIGHT_WITH_HOLES = 2 * UNEXPLAINED_FLOOR
# Under this share of a growth, what is left unexplained is the error of the findings' rates.
UNEXPLAINED_SHARE = 0.5
# The job must grow by this share of what a process does, or memory only moved between processes.
JOB_CONFIRMS = 0.5
# Ray alone has a dozen processes that each creep under the floor. But a hundred could hide a leak.
MOST_FLOORS_SUMMED = 16

# An experiment must free this share of a growth, or it has not found the owner.
OWNED_SHARE = 0.5
# A library's list with less than this share of a leak is a side effect, and does not name it.
TELLING_HOLDER_SHARE = 0.3
# One object that kept a reference could have been caught in passing.
FEWEST_OBJECTS_OF_A_CALL = 2
