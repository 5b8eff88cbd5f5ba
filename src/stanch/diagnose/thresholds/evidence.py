"""Sets what counts as evidence that growth has a ceiling, or that it has none."""

from stanch.diagnose.thresholds.growth import FLOOR
from stanch.units import KB, MB

# Every loop ends some day, so one that takes longer than this is no ceiling.
LONGEST_ROLLOUT_SECONDS = 1800
# Views that show more than a quarter of their bytes are an ordinary container.
HIDDEN_BY_VIEWS = 0.75
# A holder is full once its line has run for this long without adding to it.
LEVEL_SECONDS = 15

# A library fills small containers of its own as it warms up.
LIBRARYS_RISE = 2 * MB
# Native caches are larger, and no release proves a leak that has no holder.
UNHELD_RISE = 8 * MB
# Few libraries take this long to fill their caches, so after it leaked objects need less.
LONG_SECONDS = 75
# A heap gathers fewer holes than this as a job warms up.
FRAGMENTATION_RISE = 32 * MB
# With the collector on, small cycles pile up more slowly between full collections in any job.
GARBAGE_RATE = 10 * MB / 60
# With the collector on, the small cycles of any job stay under this size.
GARBAGE_SIZE = 64 * MB
# A handful of shapes is a healthy design.
FEWEST_TRACES = 10
# A library compiles each of its own operations once for the shape of every layer of a model.
FEWEST_TRACES_OF_AN_OPERATION = 64
# Growth of gcs_server beyond this much a task cannot all be Ray's records. See docs/clusters.md.
MOST_BYTES_A_TASK = 8 * KB

# Libraries' own buffers wander by this much, which must not spoil a steady verdict.
UNEXPLAINED_FLOOR = 4 * FLOOR
# Ray alone has a dozen processes that each creep under the floor. But a hundred could hide a leak.
MOST_FLOORS_SUMMED = 16
